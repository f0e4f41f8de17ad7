"""Folds the wake-ups that no claim comes for, and forgets cleared suspects and idle keys."""

from wakeline_broker.contract import Meter
from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming import key_meters, lanes, limit_changes, suspects
from wakeline_stores.sql.columns import unpack
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.jobs import tallies

_WOKEN = "SELECT DISTINCT queue FROM (SELECT queue FROM wl.wakeups LIMIT 20000) AS w LIMIT 200"


async def tidy(store: Database, now: float) -> None:
    if woken := await store.read(lambda db: db.fetch(_WOKEN)):
        await _fold_wakeups(store, [queue for (queue,) in woken], now)
    if cleared := await store.read(lambda db: db.fetch(suspects.SUCCEEDED)):
        await store.write(lambda db: suspects.forget(db, [seq for (seq,) in cleared]))
    await limit_changes.finish_all(store)  # First, since a slower rate keeps meters for longer.
    await key_meters.forget_idle(store, now)


@writes
async def _fold_wakeups(db: Session, queues: list[str], now: float) -> None:
    await db.lock(locks.queues(queues))
    saved = f"SELECT queue, record FROM wl.meters WHERE queue {db.sql.in_list('$1')}"
    meters = {queue: unpack(record, Meter) for queue, record in await db.fetch(saved, queues)}
    await lanes.fold(db, dict.fromkeys(queues, Meter()) | meters, now)
    await tallies.stir(db, queues)
