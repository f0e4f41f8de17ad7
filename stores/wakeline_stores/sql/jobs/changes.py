"""Applies the core's changes, each as a compare-and-set."""

from collections.abc import Sequence
from itertools import compress

from wakeline_broker.contract import Audit, Change, HistoryPolicy, Reason, State
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import audit_log, schedule_jobs
from wakeline_stores.sql.claiming import suspects
from wakeline_stores.sql.database import Session, writes
from wakeline_stores.sql.history import feed, timelines
from wakeline_stores.sql.jobs import entity_changes, requeues
from wakeline_stores.sql.jobs.moves import TABLES, move
from wakeline_stores.sql.jobs.rows import by_seq, save_details


async def apply_in(
    db: Session, changes: Sequence[Change], now: float, audit: Audit | None = None
) -> list[bool]:
    held = await _lock(db, changes)
    seqs = [change.before.seq for change in changes]
    stale = await entity_changes.stale_requeues(db, changes)
    current = {job.seq: job for job in await by_seq(db, seqs) if job.seq not in stale}
    applied = []
    for change in changes:
        job = current.get(change.before.seq)
        applied.append(job is not None and change.holds_for(job))
        if applied[-1]:
            del current[change.before.seq]
    holding = list(compress(changes, applied))
    if requeued := [change.after for change in holding if change.reason is Reason.REQUEUED]:
        await requeues.start_over(db, requeued, held)
        await requeues.mark_children(db, holding)
        await schedule_jobs.note_requeued(db, requeued)
    await save(db, holding, now)
    await audit_log.record(db, audit, len(holding), (change.after.id for change in holding))
    return applied


apply = writes(apply_in)


async def _lock(db: Session, changes: Sequence[Change]) -> set[str]:
    """Take every lock that the changes need, in order. Gives the named ones."""
    jobs = [change.before for change in changes]
    requeued = [change.before for change in changes if change.reason is Reason.REQUEUED]
    in_graph = any(job.origin and job.origin.in_graph for job in requeued)
    if in_graph or await requeues.have_children(db, requeued):
        await db.lock_graph()
    names = locks.queues(job.queue for job in jobs) | await requeues.locks_for(db, requeued)
    await db.lock(names)
    for table in ("leases", "ended"):
        await db.lock_rows(table, [job.seq for job in jobs if TABLES[job.state] == table])
    return names


async def save(db: Session, changes: Sequence[Change], now: float) -> None:
    """Write changes that are known to hold, under their queues' locks."""
    await save_details(db, [change.after for change in changes])
    await suspects.save(db, changes)
    await db.execute_many(
        "UPDATE wl.leases SET cancel_requested = $2 WHERE seq = $1",
        [(c.after.seq, c.after.cancel_requested) for c in changes if c.after.state is State.LEASED],
    )
    if db.history:
        asked = [change.after for change in changes if change.after.cancel_requested]
        await timelines.append_cancel_requests(db, asked, now)
    if moves := [change for change in changes if change.reason is not None]:
        await move(db, moves)
        detail = db.history_policy is HistoryPolicy.FAILURE_DETAIL
        await feed.append(db, feed.runs_of(moves, detail), now)
        if db.history:
            await timelines.append(db, moves, detail, now)
