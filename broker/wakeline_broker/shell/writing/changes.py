"""Applies the core's changes, and announces them."""

import logging
from collections.abc import Iterable, Sequence

from wakeline_broker.contract import TERMINAL, Audit, Change, Job, NewJob, State
from wakeline_broker.shell.hints import Work, anything_in
from wakeline_broker.shell.runtime import Runtime

log = logging.getLogger("wakeline.broker")


async def apply(
    runtime: Runtime, changes: Sequence[Change], now: float, audit: Audit | None = None
) -> list[bool]:
    """False means that the job moved on since it was loaded: load it and decide again."""
    if not changes:
        return []
    applied = await runtime.guard(runtime.store.apply(changes, now, audit))
    announce(runtime, [change for change, done in zip(changes, applied, strict=True) if done])
    return applied


def announce(runtime: Runtime, changes: Iterable[Change]) -> None:
    moves = [change for change in changes if change.reason]
    runtime.stats.moved(moves, runtime.now())
    scheduled = work_in(move.after for move in moves if move.after.state is State.SCHEDULED)
    # The end of a lease makes room under a limit, and any move may unblock an ordered key.
    freed = (m.before.queue for m in moves if m.before.state is State.LEASED or m.before.key)
    ended = [move.after.seq for move in moves if move.after.state in TERMINAL]
    runtime.hints.committed({**scheduled, **anything_in(freed)}, ended)
    if any(move.after.state is not State.SCHEDULED for move in moves):
        runtime.parent_ended.fire()
    for job in (move.after for move in moves if move.after.state is State.QUARANTINED):
        # The worker logs the error, with its cause, which may quote the payload.
        log.warning("job %s (%r) is quarantined: its payload cannot be decoded", job.id, job.name)


def work_in(jobs: Iterable[Job | NewJob]) -> Work:
    work: dict[tuple[str, str | None], float] = {}
    for job in jobs:
        due_at = job.due_at or 0.0
        if due_at <= work.get((job.queue, job.name), due_at):
            work[job.queue, job.name] = due_at
    return work
