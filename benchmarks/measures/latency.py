"""Delays on an idle system, with one job every 10 ms unless a gap is given."""

import asyncio
import time
from collections.abc import Sequence
from statistics import median, quantiles

from benchmarks import probe
from benchmarks.driver import Producer
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.measures.drain import printed
from benchmarks.trial import Figures
from harness import Process

P50 = "delay p50, ms"
P99 = "delay p99, ms"

GAP = 0.01
WARM_UP = 20


async def pickup(session: Producer, seconds: float, gap: float = GAP) -> Figures:
    """From the start of the enqueue call to the start of the handler."""
    worker = session.start_worker({probe.DELAYS_VARIABLE: "1"})
    return await _delays(session, worker, seconds, gap)


async def observation(session: WakelineSession, seconds: float) -> Figures:
    """From a transition's time, which is taken before its commit, to the observer's start."""
    observer = session.start_observer("observing", {probe.DELAYS_VARIABLE: "1"})
    return await _delays(session, observer, seconds)


def percentiles(delays: Sequence[float]) -> Figures:
    worst = quantiles(delays, n=100, method="inclusive")[98]
    return {P50: median(delays) * 1000, P99: worst * 1000}


async def _delays(session: Producer, worker: Process, seconds: float, gap: float = GAP) -> Figures:
    await session.enqueue_alone(probe.text(time.time()))
    await printed(worker, 1)
    await asyncio.sleep(min(1, seconds))
    jobs = WARM_UP + max(2, round(seconds / gap))
    for _ in range(jobs - 1):
        await session.enqueue_alone(probe.text(time.time()))
        await asyncio.sleep(gap)
    return percentiles((await printed(worker, jobs))[WARM_UP:])
