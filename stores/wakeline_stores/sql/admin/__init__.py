"""What the brokers keep besides jobs: schedules, the audit log, receipts, workers and time."""
