"""Folds the wake-ups that no claim comes for, and forgets suspects that have succeeded."""

from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming import lanes, suspects
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.jobs import tallies

_WOKEN = "SELECT DISTINCT queue FROM (SELECT queue FROM wl.wakeups LIMIT 20000) AS w LIMIT 200"


class SqlUpkeep(Database):
    async def tidy(self, now: float) -> None:
        if woken := await self._read(lambda db: db.fetch(_WOKEN)):
            await self._fold_wakeups([queue for (queue,) in woken], now)
        if cleared := await self._read(lambda db: db.fetch(suspects.SUCCEEDED)):
            forget = "DELETE FROM wl.suspects WHERE seq = ANY($1)"
            await self._write(lambda db: db.execute(forget, [seq for (seq,) in cleared]))

    @writes
    async def _fold_wakeups(self, db: Session, queues: list[str], now: float) -> None:
        await self._hot.lock(db, locks.queues(queues))
        await lanes.fold(db, queues, now)
        await tallies.stir(db, queues)
