"""What the outbox needs of a database. `postgres.py` and `sqlite.py` each supply it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from wakeline.errors import WakelineError
from wakeline.outbox.sql.dialects import DIALECTS
from wakeline.outbox.sql.schema import OutboxSchema
from wakeline_database.errors import StoreError
from wakeline_database.schema import Engine

T = TypeVar("T")


class ConnectionSource(Protocol):
    """Lends asyncpg or aiosqlite connections. A broker's store is one."""

    @property
    def dialect(self) -> Engine: ...

    async def lend(self, work: Callable[[Any], Awaitable[T]], *, writing: bool) -> T:
        """Runs the work to its end, even if cancelled, and rolls back what it leaves open."""
        ...

    def is_transient(self, fault: Exception) -> bool: ...


class OwnConnection(ConnectionSource, Protocol):
    """One connection to a URL, opened on first use, and again if it is lost."""

    endpoint: str
    """Where it leads, without credentials."""

    async def close(self) -> None: ...


class Database(ABC):
    """Runs statements in which `wl.` stands for the schema, and `$1` for the first parameter."""

    def __init__(self, source: str | ConnectionSource, schema: OutboxSchema) -> None:
        self.schema = schema
        self.dialect = DIALECTS[schema.engine]
        self._own: OwnConnection | None = None
        if isinstance(source, str):
            with _as_sdk_error():
                source = self._own = self._connection_to(source)
        self.connections = source

    async def read(self, sql: str, *args: object) -> Sequence[Any]:
        sql = self.schema.render(sql)
        return await self.connections.lend(lambda db: self._fetch(db, sql, args), writing=False)

    async def write(self, sql: str, *args: object, durable: bool = True) -> Sequence[Any]:
        async def transaction(db: Any) -> Sequence[Any]:
            await db.execute(self.schema.render(self._begin(durable)))
            rows = await self._fetch(db, self.schema.render(sql), args)
            await db.execute("COMMIT")
            return rows

        return await self.connections.lend(transaction, writing=True)

    async def version(self) -> int | None:
        return await self.connections.lend(self._read_version, writing=False)

    async def migrate(self) -> None:
        with _as_sdk_error():
            if self.schema.scripts(after=await self.version()):
                await self.connections.lend(self._upgrade, writing=True)
        await self.verify()

    async def verify(self) -> None:
        with _as_sdk_error():
            self.schema.check(await self.version())

    def connection_fault(self, error: Exception) -> str | None:
        if isinstance(error, WakelineError) and isinstance(error.__cause__, StoreError):
            error = error.__cause__
        if not self.connections.is_transient(error):
            return None
        return self._own.endpoint if self._own else "the outbox's database"

    async def close(self) -> None:
        if self._own:
            await self._own.close()

    @abstractmethod
    async def watch(self, wake: Callable[[], None]) -> None:
        """Calls `wake` after a commit. The relay's polling covers whatever is missed."""

    @abstractmethod
    def _connection_to(self, url: str) -> OwnConnection: ...

    @abstractmethod
    def _begin(self, durable: bool) -> str: ...

    @abstractmethod
    async def _fetch(self, db: Any, sql: str, args: Sequence[object]) -> Sequence[Any]: ...

    @abstractmethod
    async def _read_version(self, db: Any) -> int | None: ...

    @abstractmethod
    async def _upgrade(self, db: Any) -> None: ...


@contextmanager
def _as_sdk_error() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise WakelineError(str(error)) from error
