"""What each of the operators' requests has done, and what it was answered."""

from wakeline_broker.contract import Overtaken, Receipt, RequestCopy
from wakeline_stores.sql.columns import pack, unpack_labels
from wakeline_stores.sql.database import Session, frees, reads, writes

_LAST = "SELECT step, sending FROM wl.receipts WHERE request = $1 ORDER BY step DESC LIMIT 1"
_ADD = """
    INSERT INTO wl.receipts (request, step, sending, time, action, target, count, job_ids, answer)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (request, step) DO NOTHING RETURNING 1
"""


async def add(db: Session, sending: RequestCopy, receipt: Receipt, now: float) -> None:
    """Of two copies that commit at once, the primary key lets one through."""
    [(last, author)] = await db.fetch(_LAST, sending.request) or [(0, sending.id)]
    current = last == sending.seen or author == sending.id
    row = (receipt.action, receipt.target, receipt.count, pack(receipt.job_ids), receipt.answer)
    if not (current and await db.fetch(_ADD, sending.request, last + 1, sending.id, now, *row)):
        raise Overtaken


@reads
async def receipts(db: Session, request: str) -> list[Receipt]:
    rows = await db.fetch(
        """SELECT action, target, count, job_ids, answer FROM wl.receipts
           WHERE request = $1 ORDER BY step""",
        request,
    )
    return [
        Receipt(action, target, count, unpack_labels(job_ids), answer)
        for action, target, count, job_ids, answer in rows
    ]


@writes
async def save_answer(db: Session, sending: RequestCopy, answer: bytes, now: float) -> None:
    await add(db, sending, Receipt(answer=answer), now)
    await db.execute("UPDATE wl.receipts SET job_ids = NULL WHERE request = $1", sending.request)


@frees
async def trim_receipts(db: Session, older_than: float, limit: int) -> int:
    """A request's receipts go together, since a copy counts them to find its place."""
    old = "SELECT request FROM wl.receipts WHERE time < $1 ORDER BY time LIMIT $2"
    requests = sorted({request for (request,) in await db.fetch(old, older_than, limit)})
    delete = f"DELETE FROM wl.receipts WHERE request {db.sql.in_list('$1')} RETURNING 1"
    return len(await db.fetch(delete, requests))
