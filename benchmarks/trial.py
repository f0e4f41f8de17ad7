"""A trial is one measurement of one system. A row of the table compares trials' figures."""

import contextlib
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from benchmarks.driver import Driver, Site
from harness import Processes
from harness.ports import Port
from harness.postgres import database

Figures = dict[str, float]
S = TypeVar("S")

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Trial(Generic[S]):
    """Trials with the same title are run once between them, however many rows use them."""

    what: str
    driver: Driver[S]
    measure: Callable[[S], Awaitable[Figures]]
    repeats: bool = True
    round_trip: float = 0
    link_rate: float = 0
    """Bytes a second between the system and PostgreSQL."""

    @property
    def title(self) -> str:
        return f"{self.what}: {self.driver.label}"

    async def run(self, server_url: str) -> Figures:
        with contextlib.ExitStack() as stack:
            url = stack.enter_context(database(server_url))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory("-wakeline-bench")))
            processes = stack.enter_context(contextlib.closing(Processes(ROOT, folder)))
            if self.round_trip:
                url = stack.enter_context(_through("delay", self.round_trip, url, processes))
            if self.link_rate:
                url = stack.enter_context(_through("narrow", self.link_rate, url, processes))
            async with self.driver.open(Site(url, folder, processes)) as session:
                return await self.measure(session)


@dataclass(frozen=True)
class Row:
    """A figure, and what it is held against.

    With `against` or `against_figure`, the bounds apply to the ratio, and otherwise to the figure.
    """

    title: str
    trial: Trial[Any]
    figure: str
    against: Trial[Any] | None = None
    against_figure: str | None = None
    at_least: float | None = None
    at_most: float | None = None


@contextlib.contextmanager
def _through(proxy: str, setting: float, url: str, processes: Processes) -> Iterator[str]:
    parts = urlsplit(url)
    if parts.hostname not in ("127.0.0.1", "localhost"):
        raise RuntimeError(f"the proxy needs a server on loopback, not {parts.hostname}")
    port = Port()
    try:
        arguments = (port.number, parts.port or 5432, setting)
        processes.python("-m", f"benchmarks.{proxy}", *arguments).wait_for_output("listening")
        user, at, _ = parts.netloc.rpartition("@")
        yield parts._replace(netloc=f"{user}{at}{port.address}").geturl()
    finally:
        port.release()
