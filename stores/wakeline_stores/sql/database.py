"""What an engine gives the shared SQL: a database that runs work, and a session to do it with."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from wakeline_broker.contract import (
    Beat,
    Claim,
    Claimed,
    Declined,
    EntryAnswer,
    EntryCall,
    HistoryPolicy,
    JournalLimits,
    LeaseStatus,
    NewJob,
    PositionFloor,
    Succeeded,
    Success,
)
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.schema import Schema

log = logging.getLogger("wakeline.sql")

T = TypeVar("T")
P = ParamSpec("P")
Row = Any
"""A result row. It gives its columns by name, and unpacks like a tuple."""
Fence = tuple[int, int, str, int]


def fence_of(each: Beat | Success) -> Fence:
    return each.seq, each.attempt, each.worker_id, each.stamp


@lru_cache(maxsize=1024)
def as_sent(statement: str, schema: Schema) -> str:
    """The statement with the schema's name in place of `wl.`."""
    statement = schema.render(statement)
    log.debug("%s", statement)
    return statement


class Session(Protocol):
    """One connection. Statements name their parameters $1, $2 and so on."""

    sql: Dialect
    history_policy: HistoryPolicy

    @property
    def history(self) -> bool:
        """Whether to record transitions."""
        return self.history_policy is not HistoryPolicy.OFF

    async def fetch(self, statement: str, *args: object) -> Sequence[Row]: ...

    async def execute(self, statement: str, *args: object) -> None: ...

    async def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Run the statement with each row as its parameters."""

    async def execute_batch(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement that reads the rows from the dialect's `batch`."""

    def together(self) -> AbstractAsyncContextManager[None]:
        """Within this, consecutive batches may go as one statement, to save round trips.

        So none of them may read or write what another writes.
        """
        return nullcontext()

    async def lock(self, names: Collection[str]) -> None:
        """Hold these locks until the transaction ends. See `locks` for their names."""

    async def lock_graph(self) -> None:
        """Keep edges from being resolved or unresolved by others. Taken before any other lock."""

    async def lock_rows(self, table: str, seqs: list[int]) -> None:
        """Lock leases before ended: that is the way in which a success moves."""

    async def draw_seqs(self, count: int) -> list[int]:
        """Rising numbers that no job has as its seq: above every stored one, below every later."""

    async def insert_jobs(self, jobs: Sequence[NewJob], now: float) -> Collection[str] | None:
        """Store the jobs whose ids are new. Gives those ids, or None if that was all of them."""

    async def claim(self, claim: Claim, now: float) -> Claimed:
        """A whole claim inside this transaction. It takes the queue's lock."""

    async def renew(
        self, beats: Sequence[Beat], lease_seconds: float, now: float
    ) -> list[LeaseStatus]: ...

    async def succeed(self, successes: Sequence[Success], now: float) -> Succeeded: ...

    async def write_entries(
        self, calls: Sequence[EntryCall], limits: JournalLimits, now: float
    ) -> list[EntryAnswer | Declined]: ...

    async def number_feed(self, floor: PositionFloor) -> tuple[int, int]:
        """Give positions to the committed runs that have none, in order.

        Gives the newest position before and after that.
        """


Work = Callable[[Session], Awaitable[T]]


class Database(ABC):
    """`work` may be run again after a deadlock."""

    @abstractmethod
    async def read(self, work: Work[T]) -> T:
        """Run queries. Each may see later commits than the one before."""

    @abstractmethod
    async def write(self, work: Work[T]) -> T:
        """Run a transaction."""

    async def write_at_once(self, work: Work[T]) -> T:
        """Run one of the engine's own `statements` atomically, as cheaply as the engine can."""
        return await self.write(work)

    async def write_freeing(self, work: Work[T]) -> T:
        """Run a transaction that frees space, with whatever the engine keeps back for that."""
        return await self.write(work)


class _InSession:
    """Decorates a function that takes a session, so that it takes the database instead."""

    def __init__(self, run: Callable[[Database, Work[Any]], Awaitable[Any]]) -> None:
        self._run = run

    def __call__(
        self, function: Callable[Concatenate[Session, P], Awaitable[T]]
    ) -> Callable[Concatenate[Database, P], Coroutine[Any, Any, T]]:
        @wraps(function)
        async def run(store: Database, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return await self._run(store, lambda db: function(db, *args, **kwargs))

        return run


reads = _InSession(lambda store, work: store.read(work))
writes = _InSession(lambda store, work: store.write(work))
frees = _InSession(lambda store, work: store.write_freeing(work))
"""As `writes`, for a deletion that must work on a full disk."""
