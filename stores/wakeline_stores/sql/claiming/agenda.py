"""The agenda: when each name's next job can start in each queue, in order of time.

No job's commit writes to it. A queue's entries hold until the queue is stirred, which is to say
that it has a row in `tallies`, and every commit that changes what can start leaves one. A review
takes those rows first and works the entries out afterwards, so a commit that it does not see
leaves its queue stirred. A reader works out the stirred queues for itself.
"""

import math
from collections.abc import Collection

from wakeline_broker.contract import FlowRules
from wakeline_stores.sql import locks
from wakeline_stores.sql.claiming import start_times
from wakeline_stores.sql.database import Database, Session, reads, writes
from wakeline_stores.sql.jobs import tallies

_REVIEW_AT = 1000
"""With this many rows in `tallies`, a reader has them reviewed first."""
_BATCH = 5000

_SCHEDULED = "JOIN wl.totals t ON t.queue = value AND t.state = 'scheduled'"
_KINDS_IN = f"""
    SELECT t.queue, t.name FROM unnest($1::text[]) AS value
    {_SCHEDULED}
"""
_STIRRED = "SELECT queue, count(*) FROM wl.tallies GROUP BY queue"
_STIRRED_KINDS = f"""
    SELECT t.queue, t.name FROM unnest($1::text[]) AS value
    {_SCHEDULED}
    WHERE t.name = ANY($2)
    UNION SELECT queue, name FROM wl.tallies WHERE state = 'scheduled' AND name = ANY($2)
"""
_BY_TIME = """
    SELECT a.queue, a.name, a.opens_at FROM unnest($1::text[]) AS value
    JOIN wl.agenda a ON a.name = value AND a.opens_at <= $2
    UNION ALL
    SELECT a.queue, a.name, a.opens_at FROM unnest($1::text[]) AS value
    JOIN wl.agenda a ON a.ctid = {later}
""".format(
    later="ANY(ARRAY(SELECT ctid FROM wl.agenda WHERE name = value AND opens_at > $2 "
    "ORDER BY opens_at LIMIT $3))"
)
_BY_QUEUE = """
    SELECT a.queue, a.name, a.opens_at FROM unnest($1::text[]) AS value
    JOIN wl.agenda a ON a.queue = value
"""
_ENTER = """
    INSERT INTO wl.agenda (queue, name, opens_at)
    SELECT * FROM unnest($1::text[], $2::text[], $3::float8[]) AS new (queue, name, opens_at)
"""


class SqlAgenda(Database):
    async def openings(
        self,
        names: Collection[str],
        queues: Collection[str],
        rules: FlowRules,
        now: float,
        until: float,
    ) -> dict[str, float]:
        asked = (set(names), set(queues), rules, now, until)
        if (found := await self._openings(*asked, _REVIEW_AT)) is None:
            await self.review(rules, now)
            found = await self._openings(*asked, math.inf)
        return found or {}

    async def review(self, rules: FlowRules, now: float) -> None:
        """Counts the rows first, so that it ends however fast new ones come."""
        [(rows,)] = await self._read(lambda db: db.fetch("SELECT count(*) FROM wl.tallies"))
        for _ in range(0, rows, _BATCH):
            if not await self._review(rules, now):
                break

    @writes
    async def _review(self, db: Session, rules: FlowRules, now: float) -> bool:
        await self._hot.lock(db, locks.AGENDA)
        if queues := await tallies.fold(db, _BATCH):
            await db.execute("DELETE FROM wl.agenda WHERE queue = ANY($1)", queues)
            found = await start_times.find(db, _KINDS_IN, queues, rules=rules, now=now)
            await db.execute_many(_ENTER, found)
        return bool(queues)

    @reads
    async def _openings(
        self,
        db: Session,
        names: set[str],
        queues: set[str],
        rules: FlowRules,
        now: float,
        until: float,
        most_rows: float,
    ) -> dict[str, float] | None:
        """The stirred queues are read first: a review in between then only renews the entries."""
        stirred: dict[str, int] = dict(await db.fetch(_STIRRED))
        if sum(stirred.values()) >= most_rows:
            return None
        if queues:
            entries = await db.fetch(_BY_QUEUE, sorted(queues))
        else:
            entries = await db.fetch(_BY_TIME, sorted(names), until, len(stirred) + 1)
        found = [entry for entry in entries if entry[0] not in stirred]
        if changed := sorted(stirred.keys() & queues if queues else stirred):
            kinds = (_STIRRED_KINDS, changed, sorted(names))
            found += await start_times.find(db, *kinds, rules=rules, now=now)
        earliest: dict[str, float] = {}
        for queue, name, opens_at in found:
            if name in names and (not queues or queue in queues):
                earliest[queue] = min(opens_at, earliest.get(queue, opens_at))
        return earliest
