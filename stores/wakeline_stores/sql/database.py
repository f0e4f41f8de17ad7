"""What an engine gives the shared SQL: sessions, transactions, and its own hot statements."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from wakeline_broker.contract import (
    Beat,
    Claim,
    Claimed,
    Floor,
    HistoryPolicy,
    Lease,
    LeaseStatus,
    NewJob,
    Succeeded,
    Success,
)

T = TypeVar("T")
P = ParamSpec("P")
Row = Any
"""A result row, to be unpacked like a tuple."""
Fence = tuple[int, int, str, int]


def fence_of(each: Beat | Success) -> Fence:
    return each.seq, each.attempt, each.worker_id, each.stamp


class Session(Protocol):
    async def fetch(self, sql: str, *args: object) -> Sequence[Row]: ...

    async def execute(self, sql: str, *args: object) -> None: ...

    async def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """If the statement reads its parameters with one `unnest`, an engine may run it once."""


Work = Callable[[Session], Awaitable[T]]


class HotStatements(Protocol):
    """The statements on every job's path. `history` says whether to write the feed."""

    async def insert(
        self, db: Session, jobs: Sequence[NewJob], now: float, history: bool
    ) -> Collection[str] | None:
        """Store the jobs whose ids are new. Gives those ids, or None if that was all of them."""

    async def take(
        self, db: Session, claim: Claim, limited: bool, now: float, history: bool
    ) -> Claimed:
        """Lease the next jobs without keys. `limited` says that they count against a limit."""

    async def lease(
        self, db: Session, claim: Claim, seqs: list[int], limited: bool, now: float, history: bool
    ) -> list[Lease]:
        """Lease these waiting jobs, in this order."""

    async def renew(
        self, db: Session, beats: Sequence[Beat], lease_seconds: float, now: float
    ) -> list[LeaseStatus]: ...

    async def succeed(
        self, db: Session, successes: Sequence[Success], now: float, history: bool
    ) -> Succeeded: ...

    async def number_feed(self, db: Session, floor: Floor) -> tuple[int, int]:
        """Give positions to the committed runs that have none, in order.

        Gives the newest position before and after that.
        """

    async def draw_seqs(self, db: Session, count: int) -> list[int]:
        """Rising numbers that no job has as its seq: above every stored one, below every later."""

    async def lock(self, db: Session, names: Collection[str]) -> None:
        """Hold these locks until the transaction ends. See `locks` for their names."""

    async def lock_graph(self, db: Session) -> None:
        """Keep edges from being resolved or unresolved by others. Taken before any other lock."""


class Database(ABC):
    """The base of each part of the shared store. `work` may be run again after a deadlock."""

    history_policy: HistoryPolicy
    _hot: HotStatements

    @abstractmethod
    async def _read(self, work: Work[T]) -> T:
        """Run queries. Each may see later commits than the one before."""

    @abstractmethod
    async def _write(self, work: Work[T]) -> T:
        """Run a transaction."""

    @abstractmethod
    async def _write_hot(self, work: Work[T]) -> T:
        """Run one hot statement atomically, as cheaply as the engine can."""

    async def _write_freeing(self, work: Work[T]) -> T:
        """Run a transaction that frees space, with whatever the engine keeps back for that."""
        return await self._write(work)

    @property
    def _history(self) -> bool:
        return self.history_policy is not HistoryPolicy.OFF


D = TypeVar("D", bound=Database)


def reads(
    method: Callable[Concatenate[D, Session, P], Awaitable[T]],
) -> Callable[Concatenate[D, P], Coroutine[Any, Any, T]]:
    """Give the method a session to read with, as its first argument."""

    @wraps(method)
    async def run(self: D, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._read(lambda db: method(self, db, *args, **kwargs))

    return run


def writes(
    method: Callable[Concatenate[D, Session, P], Awaitable[T]],
) -> Callable[Concatenate[D, P], Coroutine[Any, Any, T]]:
    """Run the method as one transaction, whose session is its first argument."""

    @wraps(method)
    async def run(self: D, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._write(lambda db: method(self, db, *args, **kwargs))

    return run


def frees(
    method: Callable[Concatenate[D, Session, P], Awaitable[T]],
) -> Callable[Concatenate[D, P], Coroutine[Any, Any, T]]:
    """As `writes`, for a deletion that must work on a full disk."""

    @wraps(method)
    async def run(self: D, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._write_freeing(lambda db: method(self, db, *args, **kwargs))

    return run
