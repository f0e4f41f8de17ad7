"""Plain values that every layer shares: jobs, queues and envelopes."""
