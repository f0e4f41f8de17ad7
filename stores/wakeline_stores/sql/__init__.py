"""The SQL that the SQLite and PostgreSQL stores share.

A job is one unchanging row in `jobs`, and one narrow row that moves from `waiting` to `leases` to
`ended`. What only retries, progress and checkpoints need is in `details`, which most jobs never
touch. Each commit appends its transitions to `feed` in runs, and its counts to `tallies`.
From those a review keeps `totals`, and the `agenda` of where work can start.

Statements are written for PostgreSQL, with `wl.` for the schema. The SQLite session translates the
few spellings that differ. Joins run in the order written, so each `JOIN` has a line to itself.
"""
