"""What it costs to keep many queues with nothing to start, or many callers waiting for results."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from benchmarks import probe
from benchmarks.apps import app, noop
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.measures.drain import printed
from benchmarks.trial import Figures
from benchmarks.usage import cpu_seconds, percent_of_a_core
from wakeline import Rate

IDLE = "idle broker and database, % of a core"
LONE = "lone job's CPU, ms"
LONE_PLAIN = "lone job's CPU before, ms"
RATE = "drain beside them, jobs/s"
RATE_PLAIN = "plain drain, jobs/s"

DAY = 86_400
AT_ONCE = 50
LONE_JOBS = 20

Fill = Callable[[WakelineSession, list[str], AsyncExitStack], Awaitable[None]]


class Crowd(NamedTuple):
    name: str
    fill: Fill
    share: int = 1
    """There are this many times fewer of them."""
    settling: float = 5
    """How many samples' time its arrival lasts. A caller's first long poll takes 10 s."""


async def _later(_: WakelineSession, queues: list[str], __: AsyncExitStack, key: str = "") -> None:
    await app.aenqueue_many(
        noop.using(queue=q, key=key or None, delay=DAY).call("") for q in queues
    )


async def _paused(_: WakelineSession, queues: list[str], __: AsyncExitStack) -> None:
    await _each(app.admin.apause_queue(queue) for queue in queues)
    await app.aenqueue_many(noop.using(queue=queue).call("") for queue in queues)


async def _limited(session: WakelineSession, queues: list[str], _: AsyncExitStack) -> None:
    """A worker spends each queue's one token."""
    await _each(app.admin.alimit_queue(queue, rate=Rate(1, DAY)) for queue in queues)
    await app.aenqueue_many(noop.using(queue=queue).call("") for queue in queues * 2)
    worker = session.start_worker({probe.JOBS_VARIABLE: str(len(queues))})
    await printed(worker, 2)
    worker.terminate()


async def _callers(_: WakelineSession, callers: list[str], stack: AsyncExitStack) -> None:
    handles = await app.aenqueue_many(noop.using(delay=DAY).call("") for _ in callers)
    waits = asyncio.gather(*(handle.aresult() for handle in handles))

    async def leave() -> None:
        if waits.done():
            raise RuntimeError("a caller stopped waiting") from waits.exception()
        waits.cancel()
        await asyncio.gather(waits, return_exceptions=True)

    stack.push_async_callback(leave)


CROWDS = {
    "keyed": Crowd("queues with a keyed job due tomorrow", partial(_later, key="key")),
    "later": Crowd("queues with a job due tomorrow", _later),
    "paused": Crowd("paused queues", _paused, share=10),
    "rate": Crowd("queues at their rate limit", _limited, share=10),
    "callers": Crowd("callers waiting for results", _callers, settling=20),
}


async def beside(
    session: WakelineSession, crowd: Crowd, size: int, jobs: int, seconds: float
) -> Figures:
    """Measures one store before and after the crowd comes. Its arrival is not measured."""
    rate_before, cost_before = await timed_drain(session, jobs)
    worker = session.start_worker({})
    lone_before = await _lone_job(session, seconds)
    worker.terminate()
    async with AsyncExitStack() as stack:
        await crowd.fill(session, [f"idle-{n}" for n in range(size)], stack)
        worker = session.start_worker({})
        await asyncio.sleep(seconds * crowd.settling)
        servers = session.servers()
        idle = await asyncio.gather(
            *(percent_of_a_core(p, seconds * 12.5) for p in servers.values())
        )
        lone = await _lone_job(session, seconds)
        worker.terminate()
        rate, cost = await timed_drain(session, jobs)
    return {
        IDLE: sum(idle),
        "idle broker, % of a core": idle[-1],
        LONE_PLAIN: lone_before,
        LONE: lone,
        RATE_PLAIN: rate_before,
        RATE: rate,
        "plain drain's CPU, µs/job": cost_before,
        "drain's CPU beside them, µs/job": cost,
    }


async def timed_drain(session: WakelineSession, jobs: int) -> tuple[float, float]:
    """Gives the rate, and the microseconds that broker and database spent on a job."""
    await session.load(jobs)
    worker = session.start_worker({probe.JOBS_VARIABLE: str(jobs)})
    await printed(worker, 1)
    before = _cpu(session)
    first, last = await printed(worker, 2)
    cost = (_cpu(session) - before) / jobs * 1e6
    worker.terminate()
    return jobs / (last - first), cost


async def _lone_job(session: WakelineSession, seconds: float) -> float:
    await (await noop.aenqueue("")).aresult()
    before, ends_at, jobs = _cpu(session), time.monotonic() + seconds, 0
    while jobs < LONE_JOBS or time.monotonic() < ends_at:
        await (await noop.aenqueue("")).aresult()
        await asyncio.sleep(0.01)
        jobs += 1
    return (_cpu(session) - before) / jobs * 1000


def _cpu(session: WakelineSession) -> float:
    return sum(map(cpu_seconds, session.servers().values()))


async def _each(calls: Iterable[Awaitable[Any]]) -> None:
    remaining = iter(calls)
    while some := list(islice(remaining, AT_ONCE)):
        await asyncio.gather(*some)
