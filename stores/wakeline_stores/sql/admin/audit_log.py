"""The audit log."""

from collections.abc import Iterable

from wakeline_broker.contract import Audit, Receipt, SentAudit
from wakeline_stores.sql.admin import receipts
from wakeline_stores.sql.database import Session, reads, writes


async def record(
    db: Session, audit: Audit | None, count: int = 1, job_ids: Iterable[str] = ()
) -> None:
    """Store the record with what its action changed, unless that is nothing."""
    if isinstance(audit, SentAudit) and count:
        receipt = Receipt(audit.action, audit.target[:255], count, tuple(job_ids))
        await receipts.add(db, audit.sending, receipt, audit.time)
    if audit and count:
        await db.execute(
            """INSERT INTO wl.audit (time, actor, action, target, detail, count)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            audit.time,
            audit.actor,
            audit.action,
            audit.target,
            audit.detail,
            count,
        )


@reads
async def audit(db: Session, before: int, limit: int) -> list[Audit]:
    rows = await db.fetch(
        """SELECT time, actor, action, target, detail, count, seq FROM wl.audit
           WHERE seq < $1 ORDER BY seq DESC LIMIT $2""",
        before,
        limit,
    )
    return [Audit(**row) for row in rows]


@writes
async def trim_audit(db: Session, older_than: float, limit: int) -> int:
    old = f"SELECT seq FROM wl.audit WHERE time < $1 ORDER BY time LIMIT $2 {db.sql.skip_locked}"
    delete = f"DELETE FROM wl.audit WHERE seq {db.sql.in_query(old)} RETURNING 1"
    return len(await db.fetch(delete, older_than, limit))
