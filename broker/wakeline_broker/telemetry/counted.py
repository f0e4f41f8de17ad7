"""The metrics of what one broker has done. Sum them over brokers.

Each queue and name has every series from the start, since `rate` cannot see a series' first value.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from wakeline_broker.contract import TERMINAL, State
from wakeline_broker.core.machine import TRANSITIONS
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.stats import BOUNDS, Histogram
from wakeline_broker.shell.writing.intake import Intake

_OUTCOMES = [reason for before, reason in TRANSITIONS if before is State.LEASED]


def families(runtime: Runtime) -> Iterator[Metric]:
    stats, health = runtime.stats, runtime.health
    yield GaugeMetricFamily("wakeline_ready", "Whether the broker is ready.", health.ready)
    yield CounterMetricFamily("wakeline_store_faults", "Failed calls of the store.", health.faults)
    yield from _intake(runtime.intake)
    kinds = sorted(stats.kinds)
    yield _counters(
        "wakeline_attempts",
        "Attempts that ended, by how.",
        "outcome",
        {(*kind, outcome): 0 for kind in kinds for outcome in _OUTCOMES} | stats.outcomes,
    )
    yield _counters(
        "wakeline_jobs_ended",
        "Jobs that reached a terminal state.",
        "state",
        {(*kind, state): 0 for kind in kinds for state in sorted(TERMINAL)} | stats.endings,
    )
    queues = sorted({queue for queue, _ in kinds} | stats.waiting.keys())
    yield _histograms(
        "wakeline_wait_seconds",
        "From a job's due time to its lease.",
        ["queue"],
        (([queue], stats.waiting[queue]) for queue in queues),
    )
    yield _histograms(
        "wakeline_run_seconds",
        "From a lease to its outcome.",
        ["queue", "name"],
        ((kind, stats.running[kind]) for kind in kinds),
    )


def _intake(intake: Intake) -> Iterator[Metric]:
    held = GaugeMetricFamily("wakeline_held_bytes", "Requests that await the store.", labels=["of"])
    away = CounterMetricFamily(
        "wakeline_overloads", "Requests that were turned away.", labels=["of"]
    )
    for request_kind, count in intake.turned_away.items():
        held.add_metric([request_kind], intake.held(request_kind))
        away.add_metric([request_kind], count)
    yield from (held, away)


def _counters(name: str, text: str, label: str, counts: Mapping[Any, int]) -> Metric:
    family = CounterMetricFamily(name, text, labels=["queue", "name", label])
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def _histograms(
    name: str, text: str, labels: list[str], series: Iterable[tuple[Sequence[str], Histogram]]
) -> Metric:
    family = HistogramMetricFamily(name, text, labels=labels)
    for values, histogram in series:
        buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(histogram.counts), strict=True)
        family.add_metric(values, list(buckets), histogram.seconds)
    return family
