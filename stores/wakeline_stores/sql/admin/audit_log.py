"""The audit log."""

from collections.abc import Iterable

from wakeline_broker.contract import Audit, AuditFilter, Receipt, SentAudit
from wakeline_stores.sql.admin import receipts
from wakeline_stores.sql.database import Session, reads, writes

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
    wanted = {"t.target": filter.target, "a.actor": filter.actor, "a.action": filter.action}
    wanted = {column: value for column, value in wanted.items() if value}
    places = {column: f"${n}" for n, column in enumerate(wanted, 5)}
    source, walked, keys = "wl.audit a", "a", list(wanted)
    if filter.target:
        source = f"wl.audit_targets t {db.sql.join('wl.audit', 'a', 'a.seq = t.seq')}"
        walked, keys = "t", ["t.target"]
    # A range of rows, unlike an equality, leaves only one index that gives this order.
    order, prefix = [*keys, f"{walked}.time", f"{walked}.seq"], [places[key] for key in keys]
    rows = await db.fetch(
        f"""SELECT {_COLUMNS} FROM {source}
            WHERE ({", ".join(order[:-1])}) >= ({", ".join([*prefix, "$1"])})
              AND ({", ".join(order)}) < ({", ".join([*prefix, "$2", "$3"])})
              {" ".join(f"AND {each} = {places[each]}" for each in wanted if each not in keys)}
            ORDER BY {" DESC, ".join(order)} DESC LIMIT $4""",
        filter.since,
        *end,
        limit,
        *wanted.values(),
    )
    return [Audit(**row) for row in rows]


@writes
async def trim_audit(db: Session, older_than: float, limit: int) -> int:
    await db.execute(
        f"""DELETE FROM wl.audit_targets WHERE (target, time, seq) IN (
                SELECT target, time, seq FROM wl.audit_targets WHERE time < $1
                ORDER BY time LIMIT $2 {db.sql.skip_locked}
            ) AND time < $1""",
        older_than,
        _TARGETS_TRIMMED * limit,
    )
    old = f"SELECT seq FROM wl.audit WHERE time < $1 ORDER BY time LIMIT $2 {db.sql.skip_locked}"
    delete = f"DELETE FROM wl.audit WHERE seq {db.sql.in_query(old)} RETURNING 1"
    return len(await db.fetch(delete, older_than, limit))
