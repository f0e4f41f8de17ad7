"""The time of one claim, with and without jobs ahead that the worker cannot take."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks.apps import app, noop
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.trial import Figures
from harness import RawClient
from wakeline import Call, Rate
from wakeline.v1.worker_pb2 import ClaimRequest

EMPTY = "claim on an empty store, ms"
LOADED = "claim, ms"

DAY = 86_400
WARM_UP = 10
SAMPLES_PER_SECOND = 25
# No heartbeat renews the lease that keeps a queue or a key at its limit.
BROKER_OPTIONS = ("--lease", "1h")

Calls = Callable[[int], Call[Any]]


@dataclass(frozen=True)
class Obstacle:
    """`prepare` readies the store, and returns what makes the nth job that stands in the way."""

    name: str
    prepare: Callable[[RawClient], Calls]
    share: int = 1
    queues: tuple[str, ...] = ()


async def behind(session: WakelineSession, kind: Obstacle, jobs: int, seconds: float) -> Figures:
    with contextlib.closing(RawClient(app.url)) as client:
        calls = kind.prepare(client)
        empty = claim_time(seconds, kind.queues)
        await session.flood(calls, jobs)
        return {EMPTY: empty, LOADED: claim_time(seconds, kind.queues)}


def claim_time(seconds: float, queues: tuple[str, ...] = ()) -> float:
    """The median milliseconds from an immediate claim on an open stream to its one lease."""
    times = []
    with contextlib.closing(RawClient(app.url)) as client:
        worker = client.worker("noop", queues=queues)
        with worker.open_claim(0, immediate=True) as stream:
            stream.receive(lambda response: response.answered)
            for _ in range(WARM_UP + 1 + int(seconds * SAMPLES_PER_SECOND)):
                noop.enqueue("")
                started = time.perf_counter()
                leases: list[object] = []
                while not leases:
                    stream.send(ClaimRequest(slots=1, immediate=True))
                    leases += stream.receive(lambda response: response.answered).leases
                times.append(time.perf_counter() - started)
                worker.finish(leases[0])
    return median(times[WARM_UP:]) * 1000


def _always(call: Call[Any]) -> Calls:
    return lambda _: call


def _paused(_: RawClient) -> Calls:
    app.admin.pause_queue("other")
    return _always(noop.using(queue="other").call(""))


def _at_limit(queue: str, key: str | None, **limits: Any) -> Callable[[RawClient], Calls]:
    def prepare(client: RawClient) -> Calls:
        app.admin.limit_queue(queue, **limits)
        job = noop.using(queue=queue, key=key)
        job.enqueue("")
        client.worker("noop").claim()
        return _always(job.call(""))

    return prepare


def _awaiting(_: RawClient) -> Calls:
    return _always(noop.using(after=noop.using(delay=DAY).enqueue("")).call(""))


def _priorities(_: RawClient) -> Calls:
    calls = [noop.using(delay=DAY, priority=n).call("") for n in range(-1_000, 1_000)]
    return lambda number: calls[number % len(calls)]


def _keys(delay: float | None) -> Callable[[RawClient], Calls]:
    return lambda _: lambda number: noop.using(key=f"key-{number}", delay=delay).call("")


OBSTACLES = {
    "name": Obstacle("of another name", lambda _: _always(app.call("other"))),
    "queue": Obstacle(
        "in another queue",
        lambda _: _always(noop.using(queue="other").call("")),
        queues=("default",),
    ),
    "delayed": Obstacle(
        "not yet due", lambda _: _always(noop.using(delay=DAY, priority=1).call(""))
    ),
    "priorities": Obstacle("not yet due, at 2,000 priorities", _priorities),
    "paused": Obstacle("in a paused queue", _paused),
    "limit": Obstacle("in a full queue", _at_limit("other", None, concurrency=1)),
    "rate": Obstacle("over a rate", _at_limit("other", None, rate=Rate(1, per=DAY))),
    "key": Obstacle("of a full key", _at_limit("default", "busy", per_key=1)),
    "ordered": Obstacle("of an ordered key", _at_limit("default", "busy", ordered=True)),
    "parent": Obstacle("awaiting a parent", _awaiting),
    "keys": Obstacle("keys, all due", _keys(None), share=10),
    "delayed-keys": Obstacle("keys, none due", _keys(DAY), share=10),
}
