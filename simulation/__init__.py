"""Runs the whole system on virtual time, under faults that a seed decides.

A run has one to three brokers, two or three workers and up to two observers, with a lease of 10 s.
The worker looks at its timeouts and its silent streams ten times less often than a real one. Its
handlers are all `async`, and it has no lifespans. The application declares the queues and
schedules, and its client is replaced by plain calls that are resent.

When the store goes back in time, so does what each checker knows of it, which the checker lists in
`follows_store`. Only the answers to calls that were under way at that moment go unjudged. Positions
and tokens rely on the clock, so a run ends early, and is counted, if a position repeats while the
clock is behind it too, or if a rewind falls between two claims that read the same virtual instant.

Ordinary tests cover what no checker here does: the weights of a worker's queues; that parents,
workflows and the feed are purged in the end; that a broker hands back a lease that it could not
send; that a stopping worker hands back its own; and that a worker moves on to another broker.
"""
