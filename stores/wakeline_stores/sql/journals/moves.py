"""What the core's changes mean for journals: a suspension, a failed entry and a requeue."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from wakeline_broker.contract import Change, Reason, State
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.journals import requeues, waking
from wakeline_stores.sql.live_output import appending


async def revisions(db: Session, changes: Sequence[Change]) -> dict[int, int]:
    """By seq, for those of the leased jobs that have entries. Their leases must be locked.

    An entry may have been committed since a job was loaded, or even while its lock was awaited.
    """
    query = f"""SELECT jn.seq, coalesce(d.revision, 0) FROM {db.sql.each("$1", "bigint")}
                {db.sql.join("wl.journals", "jn", "jn.seq = value AND jn.entries > 0")}
                {db.sql.left_join("wl.details", "d", "d.seq = jn.seq")}"""
    seqs = [change.before.seq for change in changes if change.before.state is State.LEASED]
    return dict(await db.fetch(query, seqs)) if seqs else {}


async def settle(
    db: Session, changes: Sequence[Change], with_entries: Collection[int], now: float
) -> list[Change]:
    """Write the journals' part of changes that hold. Gives them as they are then to be saved."""
    waits = {change.after.seq: change.suspension for change in changes if change.suspension}
    ready = await waking.ready_times(db, waits)
    await db.execute_many(
        "UPDATE wl.journals SET suspended_in = $2, suspension = $3 WHERE seq = $1",
        [(c.after.seq, c.after.attempt, pack(c.suspension)) for c in changes if c.suspension],
    )
    await db.execute_many(
        "UPDATE wl.journals SET failed_entry = $2 WHERE seq = $1",
        [(change.after.seq, change.failed_entry) for change in changes if change.failed_entry],
    )
    requeued = [c.after.seq for c in changes if c.reason is Reason.REQUEUED and c.after.has_journal]
    emptied = await requeues.reopen(db, requeued) if requeued else ()
    await appending.note_suspensions(db, [change.after for change in changes if change.suspension])
    await appending.note_fresh_starts(db, list(emptied))
    if not (with_entries or waits or emptied):
        return list(changes)
    settled = []
    for change in changes:
        job = change.after
        if job.seq in with_entries or job.seq in emptied:
            job = replace(job, has_journal=job.seq in with_entries)
        if (ready_at := ready.get(job.seq)) is not None:
            job = replace(job, due_at=max(ready_at, now))
        settled.append(replace(change, after=job))
    return settled
