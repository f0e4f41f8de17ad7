"""A worker's streams to its broker, and the ledger of slots and leases that they share."""
