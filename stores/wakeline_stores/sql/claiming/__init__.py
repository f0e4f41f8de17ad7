"""Which job starts next, and the lease that it gets."""
