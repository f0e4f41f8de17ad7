"""Runs attempts, on the loop, a thread or a child process, and accounts for their slots."""
