"""Everyday shapes of work, each against the plain one at the default 32 slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks import many_names, probe
from benchmarks.apps import app, noop
from benchmarks.driver import batches
from benchmarks.drivers.wakeline import WakelineDriver, WakelineSession
from benchmarks.measures import drain, latency
from benchmarks.sizes import Sizes
from benchmarks.trial import Figures, Row, Trial
from harness import Process
from wakeline import Call

Caller = Callable[[str], Call[Any]]


@dataclass(frozen=True)
class Shape:
    """The jobs of a drain come from `callers` in turn, and the worker runs the app `target`."""

    title: str
    callers: Sequence[Caller] = (noop.call,)
    target: str = "benchmarks.apps:app"
    per_key: int | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class ShapedSession(WakelineSession):
    shape: Shape

    async def load(self, jobs: int) -> None:
        callers = self.shape.callers
        if self.shape.per_key:
            app.admin.limit_queue("default", per_key=self.shape.per_key)
        for numbers in batches(jobs):
            await app.aenqueue_many(callers[n % len(callers)](probe.text(n)) for n in numbers)

    def start_worker(self, environment: dict[str, str]) -> Process:
        return self.start_app(self.shape.target, environment=environment)


_MANY = "benchmarks.many_names:app"
_KEYS = [noop.using(key=f"key-{n}").call for n in range(1_000)]
_QUEUES = [noop.using(queue=f"queue-{n}").call for n in range(200)]
_PRIORITIES = [noop.using(priority=n).call for n in range(-1_000, 1_000)]
PLAIN = Shape("one name")
SHAPES = {
    "names": Shape("300 names", [job.call for job in many_names.jobs], _MANY, at_least=0.75),
    "declared": Shape("300 names declared, one in use", target=_MANY),
    "keys": Shape("1,000 keys", _KEYS, at_least=0.75),
    "per-key": Shape("1,000 keys, 2 at a time each", _KEYS, per_key=2, at_least=0.7),
    "queues": Shape("200 queues", _QUEUES),
    "priorities": Shape("2,000 priorities", _PRIORITIES),
}


def rows(sizes: Sizes, sqlite: bool) -> dict[str, list[Row]]:
    driver, jobs = WakelineDriver(sqlite=sqlite), sizes.jobs // 4

    def trial(what: str, measure: partial[Any], shape: Shape) -> Trial[WakelineSession]:
        async def run(session: WakelineSession) -> Figures:
            shaped = ShapedSession(session.settings, session.site, session.broker, shape)
            figures: Figures = await measure(shaped)
            return figures

        return Trial(f"{what}, {shape.title}", driver, run)

    drained = partial(trial, f"Drain of {jobs:,}", partial(drain.drain, jobs=jobs))
    picked = partial(trial, "Pickup", partial(latency.pickup, seconds=sizes.seconds))
    lone = "Enqueue to start, 300 names declared"
    return {
        f"shapes.{name}": [
            Row(
                f"Drain, {shape.title}",
                drained(shape),
                drain.RATE,
                drained(PLAIN),
                at_least=shape.at_least,
            )
        ]
        for name, shape in SHAPES.items()
    } | {"shapes.lone": [Row(lone, picked(SHAPES["declared"]), latency.P50, picked(PLAIN))]}
