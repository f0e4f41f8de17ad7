"""Measures jobs that do not succeed, their tracebacks' size, and many schedules on one tick."""
