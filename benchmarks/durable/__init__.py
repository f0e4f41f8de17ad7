"""Measures durable jobs: recorded calls, signals, subjobs, suspensions and live output."""
