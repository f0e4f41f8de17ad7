"""What an owner's cancel, requeue or deletion means for its subjobs.

The owner's commit only marks them, and `following.py` moves them afterwards, so that it does not
wait for 100,000 moves and a crash in between loses nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from wakeline_broker.contract import Change, Job, State
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.subjobs import ends

MAY_BE_REQUEUED = """
    (SELECT true FROM wl.subjobs s WHERE s.seq = e.seq AND coalesce(s.state, '') <> 'succeeded'
     AND (SELECT true FROM wl.ended WHERE seq = s.owner AND state || '' = 'succeeded') IS NULL)
    IS NOT NULL
"""
"""The SQL for whether a requeue of its owner could need the ended job `e`.

That includes one that failed, was requeued by itself and succeeded: its owner lacks its output.
"""
KEPT = "CASE WHEN state <> 'succeeded' THEN seq END"
"""The SQL for the seq in a row of `subjobs`, if retention may have kept that job."""
_REOPEN = """
    UPDATE wl.subjobs SET comes_back = (state IS NULL), swept = false, state = NULL
    WHERE owner = $1 AND seq + 0 > 0 AND coalesce(state, '') <> 'succeeded'
      AND (swept OR (entry = $2 AND state IS NOT NULL))
    RETURNING entry, seq, comes_back
"""


def is_cancelled(job: Job) -> bool:
    return job.state is State.CANCELLED or job.cancel_requested


async def note_cancels(db: Session, changes: Sequence[Change]) -> None:
    """Call this before ends are copied, so that it counts subjobs that the same commit cancels."""
    started = (change.after for change in changes if change.after.attempt)
    await _mark_unfinished(db, [job.seq for job in started if is_cancelled(job)])


async def reopen(db: Session, failed_entries: Mapping[int, int]) -> None:
    """Wait again for the subjobs that were cancelled with a job, or that failed in one entry.

    Takes that entry's position, or 0, by each job's seq. The lock on dependencies must be held.
    """
    query = f"""SELECT value FROM {db.sql.each("$1", "bigint")}
                WHERE (SELECT true FROM wl.subjobs WHERE owner = value LIMIT 1)"""
    marks: list[int] = []
    more: Counter[tuple[int, int]] = Counter()
    for (owner,) in await db.fetch(query, sorted(failed_entries)):
        for entry, seq, comes_back in await db.fetch(_REOPEN, owner, failed_entries[owner]):
            marks.append(seq)
            if not comes_back:
                more[owner, entry] += 1
    await ends.mark(db, sorted(marks))
    await db.execute_many(
        """UPDATE wl.entries
           SET subjobs_left = subjobs_left + $3, state = 'waiting', ended_at = NULL
           WHERE seq = $1 AND position = $2""",
        [(*gather, jobs) for gather, jobs in more.items()],
    )


async def disown(db: Session, owners: list[int]) -> None:
    """For jobs that start over. Their unfinished subjobs are cancelled, as nothing waits for them.

    The lock on dependencies must be held.
    """
    await _mark_unfinished(db, owners)
    of_theirs = f"WHERE owner {db.sql.in_list('$1')}"
    gone = await db.fetch(f"DELETE FROM wl.subjobs {of_theirs} RETURNING {KEPT}", owners)
    await stop_keeping(db, [seq for (seq,) in gone if seq])
    # Or a new entry at the same position would count them.
    await db.execute(f"DELETE FROM wl.subjob_ends {of_theirs}", owners)


async def stop_keeping(db: Session, seqs: list[int]) -> None:
    """Have retention look again at these subjobs, which it may have kept for their owners."""
    if seqs:
        sql = db.sql
        put_off = f"SELECT seq FROM wl.ended WHERE seq {sql.in_list('$1')} AND kept_from > ended_at"
        free = sql.in_query(f"{put_off} {sql.skip_locked}")
        await db.execute(f"UPDATE wl.ended SET kept_from = ended_at WHERE seq {free}", seqs)


async def _mark_unfinished(db: Session, owners: list[int]) -> None:
    if owners:
        await db.execute(
            f"""INSERT INTO wl.subjob_marks (seq) SELECT s.seq FROM {db.sql.each("$1", "bigint")}
                {db.sql.join("wl.subjobs", "s", "s.owner = value")}
                WHERE s.seq + 0 > 0 AND s.state IS NULL""",
            owners,
        )
