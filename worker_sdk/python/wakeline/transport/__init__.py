"""Reaches a broker: channels, credentials, and calls and streams that outlast an outage."""
