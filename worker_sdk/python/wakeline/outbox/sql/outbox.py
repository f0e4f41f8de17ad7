"""The `Outbox` protocol on a table."""

import logging
import os
from collections.abc import Callable, Collection, Sequence

from wakeline.errors import Refused, WakelineError
from wakeline.outbox.protocols import Outbox, Row
from wakeline.outbox.sql import backlog, superseded, transactions
from wakeline.outbox.sql.database import ConnectionSource, Database
from wakeline.outbox.sql.dialects import Dialect
from wakeline.outbox.sql.rows import from_row, to_rows
from wakeline.outbox.sql.schema import OutboxSchema, check_schema
from wakeline.records.envelope import JOBS_TOPIC, Envelope
from wakeline_database.schema import DEFAULT_SCHEMA, Engine
from wakeline_database.urls import scheme_of
from wakeline_protocol.entity_changes import SUPERSEDED

log = logging.getLogger("wakeline.outbox")

_DELETED_AT_ONCE = 2_000


class SqlOutbox(Outbox):
    """The table `outbox` in a PostgreSQL schema, or `SCHEMA_outbox` in a SQLite file.

    Writing uses only the caller's transaction. All else needs `database`, a URL. `schema`
    defaults to WAKELINE_SCHEMA, and then to `wakeline`.
    """

    def __init__(
        self, database: str | ConnectionSource | None = None, *, schema: str | None = None
    ) -> None:
        self.schema = check_schema(schema or os.environ.get("WAKELINE_SCHEMA") or DEFAULT_SCHEMA)
        self._database = None if database is None else _open(database, self.schema)

    @property
    def has_database(self) -> bool:
        return self._database is not None

    @property
    def database(self) -> Database:
        if self._database is None:
            raise WakelineError("this outbox can only be written to; make it with SqlOutbox(URL)")
        return self._database

    async def migrate(self) -> None:
        """Creates the table, or brings it up to date."""
        await self.database.migrate()

    async def initialise(self) -> None:
        """Checks the table's version."""
        await self.database.verify()

    async def exists(self) -> bool:
        return await self.database.version() is not None

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if rows := to_rows(envelopes):
            transactions.insert(transaction, self.schema, rows)
        return [row[0] for row in rows]

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if rows := to_rows(envelopes):
            await transactions.ainsert(transaction, self.schema, rows)
        return [row[0] for row in rows]

    async def unpublished(self, limit: int, *, set_aside: bool = False) -> list[Row]:
        state = "set_aside" if set_aside else "pending"
        return await self._rows(f"state = '{state}' ORDER BY seq LIMIT $1", limit)

    async def get(self, id: str) -> Row | None:
        return next(iter(await self._rows("id = $1", id)), None)

    async def get_job(self, id: str) -> Row | None:
        row = await self.get(id)
        return row if row and row.envelope.topic == JOBS_TOPIC else None

    async def claim(
        self, owner: str, topics: Collection[str] | None, limit: int, lease: float
    ) -> list[Envelope]:
        names = list(topics or ())
        # Looking first spares an idle database a write, and SQLite's applications its lock.
        anything = f"""SELECT 1 FROM wl.outbox WHERE state = 'pending' AND {_among(topics, 1)}
                       ORDER BY topic, seq LIMIT 1"""
        claim = _claim(self._sql, _among(topics, 4))
        envelopes: list[Envelope] = []
        while not envelopes and await self.database.read(anything, *names):
            # A claim that a crash undoes is only a lease that ended early.
            rows = await self.database.write(claim, owner, lease, limit, *names, durable=False)
            if not rows:
                break
            for row in sorted(rows, key=lambda row: row[0]):
                envelope, fault = from_row(row[1:])
                if fault:
                    await self.set_aside(envelope.id, fault)
                    log.warning("outbox row %r is set aside: %r", envelope.id, fault)
                else:
                    envelopes.append(envelope)
        return envelopes

    async def renew(self, owner: str, ids: Sequence[str], lease: float) -> int:
        change = _lease(self._sql, "$3")
        return await self._update(change, ids, owner, lease, owned=True)

    async def revert(self, owner: str, ids: Sequence[str]) -> None:
        await self._update("owner = NULL, leased_until = 0", ids, owner, owned=True)

    async def mark_published(self, id: str) -> None:
        await self.mark_all_published([id])

    async def mark_all_published(self, ids: Sequence[str]) -> None:
        change = f"state = 'published', published_at = {self._sql.now}, owner = NULL"
        await self._update(change, ids)

    async def set_aside(self, id: str, reason: str) -> None:
        change = "state = 'set_aside', reason = $2, owner = NULL, leased_until = 0"
        await self._update(change, [id], reason.replace("\0", "\\0")[:2_000])

    async def retry(self, id: str) -> bool:
        """Makes a row that was set aside pending again. False if there is no such row.

        Refuses an entity's change that a newer one has passed.
        """
        await superseded.mark(self.database, self._sql)
        update = f"""UPDATE wl.outbox SET state = 'pending', reason = '', claimed_at = NULL
                     WHERE id = $1 AND {superseded.UNMARKED} RETURNING 1"""
        if await self.database.write(update, id):
            return True
        marked = "SELECT 1 FROM wl.outbox WHERE id = $1 AND state = 'set_aside'"
        if await self.database.read(marked, id):
            raise Refused(f"the row {id!r} stays set aside: {SUPERSEDED}", field="id")
        return False

    async def clean_published(self, older_than: float) -> int:
        await superseded.mark(self.database, self._sql)
        return await self._delete("published", "published_at", older_than)

    async def clean_stale(self, older_than: float, *, only_set_aside: bool = False) -> int:
        states = ["set_aside"] if only_set_aside else ["set_aside", "pending"]
        return sum([await self._delete(state, "written_at", older_than) for state in states])

    async def pending_count(self) -> int:
        return await self._count("pending")

    async def pending_topics(self) -> list[backlog.TopicBacklog]:
        """The first 100 topics that have pending rows."""
        return await backlog.topics(self.database)

    async def pending_by_type(self) -> dict[tuple[str, str], int]:
        """Counts by topic and type. Beyond a topic's oldest 20,000, the type is "(other)"."""
        return {
            (each.topic, type): count
            for each in await self.pending_topics()
            for type, count in (await backlog.types(self.database, each.topic)).items()
        }

    async def set_aside_count(self) -> int:
        return await self._count("set_aside")

    async def jobs_in_doubt_since(self) -> float | None:
        """The earliest Unix time at which a job whose row is pending may have been published."""
        query = """SELECT min(claimed_at) FROM wl.outbox
                   WHERE state = 'pending' AND claimed_at IS NOT NULL AND topic || '' = $1"""
        [(since,)] = await self.database.read(query, JOBS_TOPIC)
        return None if since is None else float(since)

    async def watch(self, wake: Callable[[], None]) -> None:
        await self.database.watch(wake)

    def connection_fault(self, error: Exception) -> str | None:
        return self.database.connection_fault(error)

    async def close(self) -> None:
        if self._database:
            await self._database.close()

    @property
    def _sql(self) -> Dialect:
        return self.database.dialect

    async def _rows(self, where: str, *args: object) -> list[Row]:
        query = f"SELECT state, reason, {self._sql.envelope} FROM wl.outbox WHERE {where}"
        rows = await self.database.read(query, *args)
        return [Row(from_row(columns)[0], state, reason) for state, reason, *columns in rows]

    async def _update(
        self, change: str, ids: Sequence[str], *args: object, owned: bool = False
    ) -> int:
        # `state || ''` keeps the planner on the index of ids, and off that of all pending rows.
        update = f"""UPDATE wl.outbox SET {change}
                     WHERE id {self._sql.in_ids} AND state || '' = 'pending'
                     {"AND owner = $2" if owned else ""} RETURNING 1"""
        return len(await self.database.write(update, list(ids), *args))

    async def _delete(self, state: str, since: str, older_than: float) -> int:
        where = f"state = '{state}' AND {since} <= {self._sql.now} - $1"
        old = f"SELECT id FROM wl.outbox WHERE {where} LIMIT"
        some = self._sql.in_query.format(f"{old} {_DELETED_AT_ONCE}")
        delete = f"DELETE FROM wl.outbox WHERE id {some} RETURNING 1"
        total = 0
        while await self.database.read(f"{old} 1", older_than):
            total += (deleted := len(await self.database.write(delete, older_than)))
            if deleted < _DELETED_AT_ONCE:
                break
        return total

    async def _count(self, state: str) -> int:
        [(count,)] = await self.database.read(
            f"SELECT count(*) FROM wl.outbox WHERE state = '{state}'"
        )
        return int(count)


def _claim(sql: Dialect, topics: str) -> str:
    """Looks only so far past rows that are held, and stops at 2 MiB.

    A slow link carries that much well within the lease.
    """
    # A lease that began in the future is from before the clock went back, and may be a dead one's.
    held = f"leased_until > {sql.now} AND claimed_at <= {sql.now} + 1"
    chosen = f"""
        SELECT id FROM (
            SELECT id, sum(size) OVER (ORDER BY seq) - size AS earlier FROM (
                SELECT id, seq, size FROM (
                    SELECT id, seq, topic, key, leased_until, claimed_at,
                           length(payload) + length(headers) AS size
                    FROM wl.outbox
                    WHERE state = 'pending' AND {topics} ORDER BY seq LIMIT $3 + 10000
                ) AS oldest
                WHERE ({held}) IS NOT TRUE AND (topic, key) NOT IN (
                    SELECT DISTINCT topic, key FROM wl.outbox
                    WHERE state = 'pending' AND claimed_at IS NOT NULL AND {held} AND key <> '')
                ORDER BY seq LIMIT $3
            ) AS free
        ) AS sized WHERE earlier < 2097152"""
    return f"""UPDATE wl.outbox SET owner = $1, {_lease(sql, "$2")}
               WHERE id {sql.in_query.format(chosen)} RETURNING seq, {sql.envelope}"""


def _lease(sql: Dialect, seconds: str) -> str:
    first_claim = f"CASE WHEN claimed_at < {sql.now} THEN claimed_at ELSE {sql.now} END"
    return f"leased_until = {sql.now} + {seconds}, claimed_at = {first_claim}"


def _among(topics: Collection[str] | None, first: int) -> str:
    if not topics:
        return "TRUE" if topics is None else "FALSE"
    return f"topic IN ({', '.join(f'${first + n}' for n in range(len(topics)))})"


def _open(database: str | ConnectionSource, schema: str) -> Database:
    """Imports a driver only now, since an outbox that is just written to needs none."""
    engine = _engine_of(database) if isinstance(database, str) else database.dialect
    if engine == "sqlite":
        from wakeline.outbox.sql.sqlite import SqliteDatabase

        return SqliteDatabase(database, OutboxSchema(engine, schema))
    from wakeline.outbox.sql.postgres import PostgresDatabase

    return PostgresDatabase(database, OutboxSchema(engine, schema))


def _engine_of(url: str) -> Engine:
    if (scheme := scheme_of(url)) not in ("sqlite", "postgres", "postgresql"):
        raise WakelineError(
            "the outbox's URL is malformed; write sqlite:///relative.db, "
            "sqlite:////absolute.db or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
        )
    return "sqlite" if scheme == "sqlite" else "postgres"
