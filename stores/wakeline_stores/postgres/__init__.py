"""The store on PostgreSQL, which any number of brokers can share.

Locks are taken in one order: the lock on dependencies; then those on queues, key order and unique
keys, all at once; then rows of `leases`; then rows of `ended`, each by seq. A write that carries
a claim or releases children only tries for those locks, since it has rows already, and leaves that
part out if one is taken. A transaction that deadlocks is run again.

Every transaction sets a 5 s lock timeout and a 3 s idle timeout, and a
claim commits before it answers, so a frozen broker cannot hold up the others.

The tables swing between empty and millions of rows, so their statistics mislead. Each transaction
leaves the planner only index scans and nested loops, and so gets the same plan whatever they say.
"""

from wakeline_stores.postgres.migration import migrate, verify
from wakeline_stores.postgres.store import PostgresStore

__all__ = ["PostgresStore", "migrate", "verify"]
