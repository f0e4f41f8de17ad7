"""Reads the feed, and delivers it to observers and tails."""
