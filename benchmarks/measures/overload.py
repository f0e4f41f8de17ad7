"""Producers that offer far more than the link to the store can carry."""

import asyncio
import os
import threading
import time
from contextlib import suppress

from benchmarks.apps import app, noop
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.trial import Figures
from benchmarks.usage import megabytes, sampling
from wakeline import App, BrokerUnavailable

LINK_RATE = 3e6
CALLERS = 80

ACKNOWLEDGED = "acknowledged, MB/s"
LINK = "link, MB/s"
MEMORY = "broker's peak memory, MB"
SMALL = "slowest small enqueue, ms"


async def flood(session: WakelineSession, seconds: float) -> Figures:
    """The rate is that of the last two thirds, when whatever can pile up has begun to."""
    text = os.urandom(2**20 - 16).hex()
    producers = App(app.url)
    acknowledged: list[float] = []
    gave_up: list[BrokerUnavailable] = []
    over = threading.Event()

    def produce() -> None:
        with suppress(Exception):  # Closing the app ends the calls that still wait.
            while not over.is_set():
                try:
                    producers.enqueue("noop", {"text": text})
                    acknowledged.append(time.monotonic())
                except BrokerUnavailable as error:
                    gave_up.append(error)

    delays = []
    with sampling(lambda: megabytes(session.broker.pid), 0.05) as memory:
        ends_at = time.monotonic() + seconds
        for _ in range(CALLERS):
            threading.Thread(target=produce, daemon=True).start()
        while (asked_at := time.monotonic()) < ends_at:
            with suppress(TimeoutError):
                async with asyncio.timeout(ends_at + 1 - asked_at):
                    await noop.aenqueue("small")
            delays.append(time.monotonic() - asked_at)
            await asyncio.sleep(0.1)
        over.set()
        failures = len(gave_up)
        producers.close()
    window = seconds * 2 / 3
    late = sum(ends_at - window < at <= ends_at for at in acknowledged)
    return {
        ACKNOWLEDGED: late * len(text) / window / 1e6,
        LINK: LINK_RATE / 1e6,
        MEMORY: max(memory),
        SMALL: max(delays) * 1e3,
        "median small enqueue, ms": sorted(delays)[len(delays) // 2] * 1e3,
        "calls that gave up": failures,
    }
