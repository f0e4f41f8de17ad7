"""Puts a scrape together from what the broker has counted and what the store holds."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from wakeline_broker.core.refusal import Refusal
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.queues import list_queues
from wakeline_broker.shell.broker import Broker
from wakeline_broker.telemetry import counted, stored

_FRESH_SECONDS = 1.0
_FRESH_QUEUES = 1000
"""A reading takes in every queue. One of ten times this many stays fresh ten times as long."""
_PATIENCE_SECONDS = 3.0


@dataclass
class _Families:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Metrics:
    """Scrapes share one reading of the store, and go without it if it is slow or fails."""

    def __init__(self, broker: Broker) -> None:
        self._caller = Caller(broker)
        self._runtime = broker.runtime
        self._outbox = broker.outbox_backlog
        self._process = ProcessCollector(registry=None)
        self._reading: asyncio.Task[list[Metric]] | None = None
        self._stale_at = -math.inf

    async def text(self) -> bytes:
        read = await self._from_store()
        readable = GaugeMetricFamily(
            "wakeline_store_readable", "Whether this scrape could read the store.", bool(read)
        )
        families = [*read, readable, *counted.families(self._runtime), *self._process.collect()]
        if self._outbox.metrics:
            families += await self._outbox.metrics()
        # Thousands of series take tens of milliseconds to write, which claims should not wait out.
        return await asyncio.to_thread(generate_latest, _Families(families))

    async def _from_store(self) -> list[Metric]:
        if not self._runtime.health.ready:
            return []
        stale = self._runtime.clock.monotonic() >= self._stale_at
        if self._reading is None or (stale and self._reading.done()):
            self._reading = self._runtime.health.start(self._read())
        done, _ = await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        return [family for task in done if not task.cancelled() for family in task.result()]

    async def _read(self) -> list[Metric]:
        families: list[Metric] = []
        fresh_for = _FRESH_SECONDS
        with suppress(Refusal):
            queues = await list_queues(self._caller)
            families = await stored.families(self._caller, queues)
            fresh_for *= max(1, len(queues) / _FRESH_QUEUES)
        self._stale_at = self._runtime.clock.monotonic() + fresh_for
        return families
