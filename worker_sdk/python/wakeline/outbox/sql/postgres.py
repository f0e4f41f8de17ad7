"""The outbox on PostgreSQL, where a commit wakes a sleeping relay by NOTIFY."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Final, Protocol, TypeVar, runtime_checkable

from wakeline.outbox.sql.database import Database
from wakeline.outbox.sql.dialects import DIALECTS
from wakeline.outbox.sql.schema import OutboxSchema
from wakeline_database.postgres import faults, migration
from wakeline_database.postgres.connector import Connection, Connector, is_direct
from wakeline_database.postgres.pool import Pool
from wakeline_database.postgres.url import address, parse

T = TypeVar("T")

log = logging.getLogger("wakeline.outbox")

_QUIET_SECONDS = 0.05
_RENEW_SECONDS = 5.0
_RECONNECT_SECONDS = 1.0

# Relays write in turn, so each claim sees every lease before it. Applications take no such lock.
# The table swings between empty and huge, so its statistics must not choose the plan.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '5s';
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL jit = off;
    SELECT pg_advisory_xact_lock(hashtextextended('wakeline outbox {schema}', 0));
"""
_NEWEST = "SELECT last_value FROM wl.outbox_seq_seq"
# It runs out by itself, so that commits do not go on notifying a dead relay.
_ASLEEP = f"""SELECT setval('wl.outbox_asleep_until',
                            ({DIALECTS["postgres"].now} + {2 * _RENEW_SECONDS})::bigint)"""
_AWAKE = "SELECT setval('wl.outbox_asleep_until', 1)"


@runtime_checkable
class Connects(Protocol):
    """A source of connections that can also open one to listen on, which the caller closes."""

    async def connect(self) -> Connection: ...


class PostgresConnection:
    dialect: Final = "postgres"
    is_transient = staticmethod(faults.is_transient)

    def __init__(self, url: str) -> None:
        location = parse(url)
        connector = Connector(location)
        self.endpoint = ", ".join(map(address, location.dsns))
        self.connect = connector.connect
        self._pool = Pool(connector, 1)

    async def lend(self, work: Callable[[Connection], Awaitable[T]], *, writing: bool) -> T:
        return await self._pool.run(work)

    async def close(self) -> None:
        await self._pool.close()


class PostgresDatabase(Database):
    def _connection_to(self, url: str) -> PostgresConnection:
        return PostgresConnection(url)

    async def watch(self, wake: Callable[[], None]) -> None:
        while isinstance(self.connections, Connects):
            try:
                connection = await self.connections.connect()
                try:
                    await _listen(connection, self.schema, wake)
                    return
                finally:
                    connection.terminate()
            except Exception as error:
                if not self.connections.is_transient(error):  # Polling reports an outage.
                    raise
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _begin(self, durable: bool) -> str:
        return _BEGIN if durable else f"{_BEGIN} SET LOCAL synchronous_commit = off"

    async def _fetch(self, db: Connection, sql: str, args: Sequence[object]) -> Sequence[Any]:
        return list(await db.fetch(sql, *args))

    async def _read_version(self, db: Connection) -> int | None:
        return await migration.read_version(db, self.schema)

    async def _upgrade(self, db: Connection) -> None:
        await migration.upgrade(db, self.schema)


async def _listen(connection: Connection, schema: OutboxSchema, wake: Callable[[], None]) -> None:
    """Asks the table's trigger to notify, but only from a pause in writing until the next row."""
    if not await is_direct(connection):
        log.info("polling the outbox, since it is behind a connection pooler")
        return
    newest, asleep, awake = map(schema.render, (_NEWEST, _ASLEEP, _AWAKE))
    heard = asyncio.Event()

    def hear(connection: object, pid: int, channel: str, payload: str) -> None:
        if payload == schema.name:
            wake()
            heard.set()

    await connection.execute("SET synchronous_commit = off")
    connection.add_termination_listener(lambda _: heard.set())
    await connection.add_listener("wakeline_outbox", hear)
    while True:
        seen = None
        while seen != (seen := await connection.fetchval(newest)):
            await asyncio.sleep(_QUIET_SECONDS)
        heard.clear()
        while not heard.is_set():
            await connection.execute(asleep)
            wake()  # For a commit that came just before.
            with suppress(TimeoutError):
                async with asyncio.timeout(_RENEW_SECONDS):
                    await heard.wait()
        await connection.execute(awake)
