"""Each attempt's worker, times and end, which the job's own rows keep only for the latest."""

from collections.abc import Sequence

from wakeline_broker.contract import Attempt, Change, State
from wakeline_stores.sql.database import Session, reads

_DUE = {"seq": "bigint", "attempt": "int", "worker_id": "text", "next_due_at": "float8"}
_COLUMNS = _DUE | {
    "step": "bigint",
    "started_at": "float8",
    "ended_at": "float8",
    "state": "text",
    "reason": "text",
    "failure": "text",
}


async def append(
    db: Session, moves: Sequence[Change], packed: Sequence[str | None], now: float
) -> None:
    """A later move with the same attempt, such as a requeue, changes only the due time."""
    ends, later, leased = [], [], State.LEASED
    for move, failure in zip(moves, packed, strict=True):
        before, after = move.before, move.after
        row = (before.seq, before.attempt, before.worker_id, after.due_at)
        if before.state is leased:
            step = 2 * after.revision
            ends.append((*row, step, before.started_at, now, after.state, move.reason, failure))
        elif after.state is State.SCHEDULED:
            later.append(row)
    await db.execute_batch(db.sql.insert_batch("wl.attempts", **_COLUMNS), ends)
    await db.execute_batch(
        f"""{db.sql.insert_batch("wl.attempts", **_DUE)}
            ON CONFLICT (seq, attempt) DO UPDATE SET next_due_at = excluded.next_due_at""",
        later,
    )


@reads
async def attempts(db: Session, seq: int, first: int) -> dict[int, Attempt]:
    query = """SELECT attempt, worker_id, next_due_at FROM wl.attempts
               WHERE seq = $1 AND attempt >= $2"""
    rows = await db.fetch(query, seq, first - 1)
    enqueued = await db.fetch("SELECT due_at FROM wl.jobs WHERE seq = $1", seq)
    workers = {attempt: worker_id for attempt, worker_id, _ in rows}
    due = {1: enqueued[0][0]} if enqueued else {}
    due |= {attempt + 1: at for attempt, _, at in rows if at}
    known = (number for number in workers.keys() | due.keys() if number >= max(first, 1))
    return {number: Attempt(workers.get(number, ""), due.get(number)) for number in known}
