"""Reads for charts and graphs, which touch no job's data."""

from collections.abc import Sequence

from wakeline_broker.contract import Reason, Stretch
from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.history import feed, positions


class SqlSurveys(Database):
    @reads
    async def stretches(self, db: Session, after: int, up_to: int, limit: int) -> list[Stretch]:
        runs = await db.fetch(
            f"""SELECT {positions.of("f.position")}, size, reason, time FROM wl.feed f
                WHERE f.position > $1 AND f.position <= $2 AND reason <> '{feed.REWOUND}'
                ORDER BY f.position DESC LIMIT $3""",
            (await positions.locate(db, after)).ordinal,
            (await positions.locate(db, up_to)).ordinal,
            limit,
        )
        return [Stretch(last, size, Reason(reason), time) for last, size, reason, time in runs]

    @reads
    async def edges_among(self, db: Session, seqs: Sequence[int]) -> list[tuple[int, int]]:
        among = set(seqs)
        edges = await db.fetch("SELECT parent, child FROM wl.edges WHERE child = ANY($1)", [*among])
        return [(parent, child) for parent, child in edges if parent in among]
