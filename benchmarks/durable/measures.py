"""Each measure has a worker that is ready, and fails unless its jobs give the right results."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks import apps
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.durable import jobs, method
from benchmarks.durable.jobs import app
from benchmarks.measures.drain import TIMEOUT, printed
from benchmarks.trial import Figures
from benchmarks.usage import CpuMeter
from harness import Process
from wakeline import Call

EMIT = "emit to reader, ms"
CANCEL = "cancel to handler, ms"
KINDS = ("entries", "subjobs", "signals")

SENDERS = 100
_EMIT_GAP = 0.07


@contextlib.asynccontextmanager
async def working(session: WakelineSession) -> AsyncIterator[Process]:
    with contextlib.closing(app):
        app.url = apps.app.url
        worker = session.start_app("benchmarks.durable.jobs:app")
        await _time_sums([jobs.add_up.call(method.CALLS)], method.CALLS)
        yield worker
        worker.terminate()


async def recorded_calls(session: WakelineSession, count: int, signals: int) -> Figures:
    async with working(session) as worker:
        serial = await _time_sums([jobs.add_up.call(count)], count)
        cpu, calls = CpuMeter(session.servers() | {"worker": worker.pid}), method.CALLS
        together = await _time_sums([jobs.add_up.call(calls)] * count, calls)
        costs = cpu.per_job(count)
        delays = []
        for _ in range(signals):
            handle = await jobs.listen.aenqueue()
            await asyncio.sleep(method.SIGNAL_GAP)
            await handle.asend_signal("go", time.time())
            delays.append(await handle.aresult(TIMEOUT))
    return {
        method.TOGETHER: count * calls / together,
        method.SERIAL: count / serial,
        method.SIGNAL: median(delays) * 1000,
    } | costs


def cost_of_each(size: int, kind: str) -> str:
    return f"{size:,} {kind}, µs each"


async def growth(session: WakelineSession, sizes: tuple[int, int]) -> Figures:
    figures: Figures = {}
    async with working(session):
        for size in sizes:
            seconds = {
                "entries": await _time_sums([jobs.record_all.call(size)], size),
                "subjobs": await _time_sums([jobs.gather_up.call(size)], size),
                "signals": await _time_signals(size),
            }
            figures |= {cost_of_each(size, kind): seconds[kind] / size * 1e6 for kind in KINDS}
    return figures


async def liveness(session: WakelineSession, samples: int) -> Figures:
    async with working(session) as worker:
        talker = await jobs.talk.aenqueue(samples, _EMIT_GAP)
        emits = [time.time() - item.value async for item in talker.stream()]
        if len(emits) != samples:
            raise RuntimeError(f"the reader got {len(emits)} of {samples} items")
        cancels = []
        for number in range(samples):
            handle = await jobs.hang.aenqueue()
            await printed(worker, 2 * number + 1)
            sent = time.time()
            await handle.acancel()
            cancels.append((await printed(worker, 2 * number + 2))[-1] - sent)
    return {
        EMIT: median(emits) * 1000,
        "slowest emit, ms": max(emits) * 1000,
        CANCEL: median(cancels) * 1000,
        "slowest cancel, ms": max(cancels) * 1000,
    }


async def _time_sums(calls: list[Call[int]], count: int) -> float:
    """From the enqueue until the last result is back."""
    started = time.perf_counter()
    _check(await app.aresults(await app.aenqueue_many(calls), timeout=TIMEOUT), count)
    return time.perf_counter() - started


async def _time_signals(count: int) -> float:
    """All are sent before the job starts, so that each receive has the rest to look past."""
    started, numbers = time.perf_counter(), iter(range(count))
    await app.admin.apause_queue("default")
    handle = await jobs.receive_all.aenqueue(count)

    async def send() -> None:
        for number in numbers:
            await handle.asend_signal(f"lane-{number % jobs.LANES}", number)

    await asyncio.gather(*(send() for _ in range(SENDERS)))
    await app.admin.aresume_queue("default")
    _check([await handle.aresult(TIMEOUT)], count)
    return time.perf_counter() - started


def _check(sums: list[int], count: int) -> None:
    if set(sums) != {sum(range(count))}:
        raise RuntimeError(f"jobs added the numbers below {count:,} up to {set(sums)}")
