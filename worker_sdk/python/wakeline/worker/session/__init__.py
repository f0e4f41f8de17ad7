"""A worker's streams to its broker: claims, heartbeats and reports."""
