"""Durable jobs: their entries and signals, and the waits that stay in the worker."""
