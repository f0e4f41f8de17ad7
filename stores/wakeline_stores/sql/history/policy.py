"""The brokers' history policy, for a mounted dashboard to follow."""

from wakeline_broker.contract import HistoryPolicy
from wakeline_stores.sql.database import Session, frees, reads


@frees
async def publish_history_policy(db: Session) -> None:
    await db.execute(
        """INSERT INTO wl.history_policy (id, policy) VALUES (1, $1)
           ON CONFLICT (id) DO UPDATE SET policy = excluded.policy""",
        db.history_policy.value,
    )


@reads
async def published_history_policy(db: Session) -> HistoryPolicy | None:
    rows = await db.fetch("SELECT policy FROM wl.history_policy WHERE id = 1")
    return HistoryPolicy(rows[0]["policy"]) if rows else None
