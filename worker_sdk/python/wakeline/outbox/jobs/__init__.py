"""How a job travels through an outbox."""
