"""The metrics of an outbox and its relay, for the broker and for `wakeline relay` alike."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from wakeline.outbox import Relay, SqlOutbox

_FRESH_SECONDS = 1.0
_FRESH_ROWS = 20_000
"""A reading of ten times this many rows stays fresh ten times as long."""
_PATIENCE_SECONDS = 2.0


class RelayMetrics:
    """Scrapes share one reading of the outbox, and go without it if it is slow or fails."""

    def __init__(self, outbox: SqlOutbox, relay: Relay) -> None:
        self._outbox = outbox
        self._relay = relay
        self._reading: asyncio.Task[list[Metric]] | None = None
        self._stale_at = -math.inf

    async def families(self) -> list[Metric]:
        if self._reading is None or (time.monotonic() >= self._stale_at and self._reading.done()):
            self._reading = asyncio.create_task(self._read())
        done, _ = await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        read = [family for task in done if not task.cancelled() for family in task.result()]
        return [*read, *self._counted()]

    async def close(self) -> None:
        if self._reading and self._reading.cancel():
            await asyncio.wait([self._reading])

    async def _read(self) -> list[Metric]:
        families: list[Metric] = []
        rows = 0
        with suppress(Exception):  # The relay meets the same fault, and logs it.
            by_type = GaugeMetricFamily(
                "wakeline_outbox_pending_rows_by_type", "Rows that wait.", labels=["topic", "type"]
            )
            for labels, count in (await self._outbox.pending_by_type()).items():
                by_type.add_metric(labels, count)
                rows += count
            ages = GaugeMetricFamily(
                "wakeline_outbox_oldest_age_seconds", "The first row's wait.", labels=["topic"]
            )
            for each in await self._outbox.pending_topics():
                ages.add_metric([each.topic], each.age)
            aside = await self._outbox.set_aside_count()
            families = [
                GaugeMetricFamily("wakeline_outbox_pending_rows", "Rows that wait.", rows),
                by_type,
                ages,
                GaugeMetricFamily("wakeline_outbox_set_aside_rows", "Rows set aside.", aside),
            ]
        self._stale_at = time.monotonic() + _FRESH_SECONDS * max(1, rows / _FRESH_ROWS)
        return families

    def _counted(self) -> Iterator[Metric]:
        for kind, name, text in (
            (CounterMetricFamily, "published", "Rows that were published."),
            (CounterMetricFamily, "set_aside", "Rows that were refused for good."),
            (CounterMetricFamily, "faults", "Failed tries."),
            (GaugeMetricFamily, "failing_seconds", "For how long every try has failed."),
        ):
            family = kind(f"wakeline_relay_{name}", text, labels=["topic"])
            for topic, stats in self._relay.stats.items():
                family.add_metric([topic], getattr(stats, name))
            yield family
