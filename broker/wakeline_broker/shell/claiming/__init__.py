"""Turns workers' free slots into leases."""
