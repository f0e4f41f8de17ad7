"""Which workers are alive."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from wakeline_broker.contract import Worker
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Database, Session, reads, writes
from wakeline_stores.sql.jobs.rows import ALL_LEASES


class SqlWorkers(Database):
    @writes
    async def save_workers(self, db: Session, workers: Sequence[Worker], now: float) -> None:
        await db.execute_many(
            """INSERT INTO wl.workers (id, expires_at, record) VALUES ($1, $2, $3)
               ON CONFLICT (id) DO UPDATE
               SET expires_at = excluded.expires_at, record = excluded.record""",
            sorted((worker.id, worker.expires_at, pack(worker)) for worker in workers),
        )
        await db.execute(
            """DELETE FROM wl.workers WHERE id = ANY(ARRAY(
                   SELECT id FROM wl.workers WHERE expires_at <= $1 FOR UPDATE SKIP LOCKED))""",
            now,
        )

    @reads
    async def workers(self, db: Session, now: float) -> list[Worker]:
        held = await db.fetch(f"SELECT worker_id, count(*) FROM {ALL_LEASES} GROUP BY worker_id")
        leases = Counter({row[0]: row[1] for row in held})
        rows = await db.fetch("SELECT record FROM wl.workers WHERE expires_at > $1", now)
        workers = (msgspec.json.decode(record, type=Worker) for (record,) in rows)
        return [replace(worker, leases=leases[worker.id]) for worker in workers]
