"""Which workers are alive."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from wakeline_broker.contract import Worker
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session, reads, writes
from wakeline_stores.sql.jobs.rows import ALL_LEASES


@writes
async def save_workers(db: Session, workers: Sequence[Worker], now: float) -> None:
    await db.execute_many(
        """INSERT INTO wl.workers (id, expires_at, record) VALUES ($1, $2, $3)
           ON CONFLICT (id) DO UPDATE
           SET expires_at = excluded.expires_at, record = excluded.record""",
        sorted((worker.id, worker.expires_at, pack(worker)) for worker in workers),
    )
    expired = f"SELECT id FROM wl.workers WHERE expires_at <= $1 {db.sql.skip_locked}"
    await db.execute(f"DELETE FROM wl.workers WHERE id {db.sql.in_query(expired)}", now)


@reads
async def workers(db: Session, now: float) -> list[Worker]:
    held = await db.fetch(f"SELECT worker_id, count(*) FROM {ALL_LEASES} GROUP BY worker_id")
    leases = Counter(dict(held))
    rows = await db.fetch("SELECT record FROM wl.workers WHERE expires_at > $1", now)
    workers = (unpack(record, Worker) for (record,) in rows)
    return [replace(worker, leases=leases[worker.id]) for worker in workers]
