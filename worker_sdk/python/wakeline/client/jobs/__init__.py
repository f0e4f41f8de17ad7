"""Follows jobs that exist: their status, their parents and their results."""
