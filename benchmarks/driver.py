"""What a system must offer to be measured."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from harness import Process, Processes

JOBS_PER_CALL = 5_000
PEERS = Path(__file__).parent / "peers"


class Missing(Exception):
    """A peer's program is not installed. The message says how to get it."""


@dataclass(frozen=True)
class Site:
    """What one run has to itself: an empty database, an empty folder and its processes."""

    url: str
    folder: Path
    processes: Processes


class Session(Protocol):
    """A system that is ready for jobs, on an empty store."""

    @property
    def site(self) -> Site: ...

    def servers(self) -> dict[str, int]:
        """The ids of the processes that serve the worker, by role."""

    async def load(self, jobs: int) -> None:
        """Commits this many no-op jobs, in the system's fastest way."""

    def start_worker(self, environment: dict[str, str]) -> Process:
        """Starts one worker process, whose handler calls the probe."""

    async def has_unfinished(self) -> bool:
        """Asks the store, cheaply, since this is timed."""

    async def count_succeeded(self) -> int | None:
        """Checks the run afterwards. None if the system keeps no record."""


class Producer(Session, Protocol):
    """A session that also takes one job at a time."""

    async def enqueue(self, text: str) -> None:
        """May be called by many coroutines at once."""

    async def enqueue_alone(self, text: str) -> None:
        """The way for a single caller that waits for each job. It may block."""


S_co = TypeVar("S_co", covariant=True)


class Driver(Protocol[S_co]):
    @property
    def label(self) -> str:
        """The system and its settings."""

    def version(self) -> str:
        """Raises Missing if the system cannot run here."""

    def open(self, site: Site) -> AbstractAsyncContextManager[S_co]: ...


def batches(jobs: int) -> Iterator[range]:
    for first in range(0, jobs, JOBS_PER_CALL):
        yield range(first, min(first + JOBS_PER_CALL, jobs))


def run_to_end(process: Process) -> Process:
    if process.wait(600):
        raise RuntimeError(f"{process} failed:\n{process.output}")
    return process
