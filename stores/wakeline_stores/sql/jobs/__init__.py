"""Storing, reading, changing and deleting jobs."""
