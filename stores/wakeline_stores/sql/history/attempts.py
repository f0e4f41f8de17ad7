"""Each attempt's worker and due time, which the job's own rows keep only for the latest."""

from collections.abc import Sequence

from wakeline_broker.contract import Attempt, Change, State
from wakeline_stores.sql.database import Session, reads


async def append(db: Session, moves: Sequence[Change]) -> None:
    """A later move with the same attempt, such as a requeue, changes only the due time."""
    insert = db.sql.insert_batch(
        "wl.attempts", seq="bigint", attempt="int", worker_id="text", next_due_at="float8"
    )
    await db.execute_batch(
        f"{insert} ON CONFLICT (seq, attempt) DO UPDATE SET next_due_at = excluded.next_due_at",
        [
            (move.before.seq, move.before.attempt, move.before.worker_id, move.after.due_at)
            for move in moves
            if move.before.state is State.LEASED or move.after.state is State.SCHEDULED
        ],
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
