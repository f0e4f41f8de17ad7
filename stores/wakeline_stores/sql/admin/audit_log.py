"""The audit log."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from msgspec.structs import replace

from wakeline_broker.contract import Audit, AuditFilter, Receipt, SentAudit
from wakeline_stores.sql.admin import receipts
from wakeline_stores.sql.database import Row, Session, reads, writes

_COLUMNS = "a.time, a.actor, a.action, a.target, a.detail, a.count, a.seq"
_END_OF_TIME = 1e18
_TARGETS_TRIMMED = 10
"""For each record that a trim may delete. Any that are left find nothing, and go next time."""


async def record(
    db: Session, audit: Audit | None, count: int = 1, job_ids: Iterable[str] = ()
) -> None:
    """Store the record with what its action changed, unless that is nothing."""
    job_ids = tuple(job_ids)
    if isinstance(audit, SentAudit) and count:
        receipt = Receipt(audit.action, audit.target[:255], count, job_ids)
        await receipts.add(db, audit.sending, receipt, audit.time)
    if audit and count:
        [(seq,)] = await db.fetch(
            """INSERT INTO wl.audit (time, actor, action, target, detail, count)
               VALUES ($1, $2, $3, $4, $5, $6) RETURNING seq""",
            audit.time,
            audit.actor,
            audit.action,
            audit.target,
            audit.detail,
            count,
        )
        # A deleted job has no page, and a deletion by filter must free space rather than take it.
        targets = set(audit.named())
        if audit.action != "jobs.delete":
            targets.update(job_ids)
        await db.execute(
            f"""INSERT INTO wl.audit_targets (time, seq, target)
                SELECT $1, $2, value FROM {db.sql.each("$3", "text")}""",
            audit.time,
            seq,
            sorted(targets),
        )


@reads
async def audit(db: Session, before: int, limit: int) -> list[Audit]:
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM wl.audit a WHERE seq < $1 ORDER BY seq DESC LIMIT $2",
        before,
        limit,
    )
    return [Audit(**row) for row in rows]


@reads
async def find_audit(db: Session, filter: AuditFilter, before: int, limit: int) -> list[Audit]:
    end = (filter.until or _END_OF_TIME, 0)
    if before < 2**63 - 1:
        [(time,)] = await db.fetch("SELECT time FROM wl.audit WHERE seq = $1", before) or [(0.0,)]
        end = min(end, (time, before))
    fields = {"actor": filter.actor, "action": filter.action}
    fields = {column: value for column, value in fields.items() if value}
    if filter.target:
        rows = await _about(db, filter.target, fields, end, limit)
    else:
        rows = await _preceding(db, fields, end, limit)
    # The rows come in an index's order, so any that do not match are the last.
    records = (Audit(**row) for row in rows)
    return list(takewhile(replace(filter, target="").matches, records))


async def _preceding(
    db: Session, fields: dict[str, str], end: tuple[float, int], limit: int
) -> Sequence[Row]:
    """Unlike equalities, a place in an order suits only one index, whatever statistics say."""
    order = [*fields, "time", "seq"]
    place = ", ".join(f"${n}" for n in range(2, len(order) + 2))
    query = f"""SELECT {_COLUMNS} FROM wl.audit a WHERE ({", ".join(order)}) < ({place})
                ORDER BY {" DESC, ".join(order)} DESC LIMIT $1"""
    return await db.fetch(query, limit, *fields.values(), *end)


async def _about(
    db: Session, target: str, fields: dict[str, str], end: tuple[float, int], limit: int
) -> Sequence[Row]:
    query = f"""
        SELECT {_COLUMNS} FROM wl.audit_targets t {db.sql.join("wl.audit", "a", "a.seq = t.seq")}
        WHERE t.target >= $2 AND (t.target, t.time, t.seq) < ($2, $3, $4)
          {" ".join(f"AND a.{column} = ${n}" for n, column in enumerate(fields, 5))}
        ORDER BY t.target DESC, t.time DESC, t.seq DESC LIMIT $1"""
    return await db.fetch(query, limit, target, *end, *fields.values())


@writes
async def trim_audit(db: Session, older_than: float, limit: int) -> int:
    await db.execute(
        """DELETE FROM wl.audit_targets WHERE time <= (
               SELECT max(time) FROM (
                   SELECT time FROM wl.audit_targets WHERE time < $1 ORDER BY time LIMIT $2
               ) AS oldest
           )""",
        older_than,
        _TARGETS_TRIMMED * limit,
    )
    old = f"SELECT seq FROM wl.audit WHERE time < $1 ORDER BY time LIMIT $2 {db.sql.skip_locked}"
    delete = f"DELETE FROM wl.audit WHERE seq {db.sql.in_query(old)} RETURNING 1"
    return len(await db.fetch(delete, older_than, limit))
