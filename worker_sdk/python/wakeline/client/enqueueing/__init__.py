"""Turns calls into jobs: one, many, or merged from concurrent callers."""
