"""The rows for these measures, on each store."""

from functools import partial

from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.failures import measures
from benchmarks.measures import drain
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial

_HANDLERS = {"dies": "dead letters", "retries": "retries", "snoozes": "snoozes"}


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    table: dict[str, list[Row]] = {}
    for store, sqlite in (("postgres", False), ("sqlite", True)):
        table[f"failing.{store}"] = [
            *_drains(WakelineDriver(1_000, sqlite=sqlite), sizes.jobs // 2, target=0.5),
            *_drains(WakelineDriver(sqlite=sqlite), sizes.jobs // 10, target=None),
        ]
        table[f"tracebacks.{store}"] = [
            _size(WakelineDriver(1_000, sqlite=sqlite), sizes.jobs // 5)
        ]
        table[f"ticks.{store}"] = [
            _tick(WakelineDriver(sqlite=sqlite), sizes.crowd, overlap, brokers)
            for overlap, brokers in ((True, 1), (False, 1), (False, 2))
            if brokers == 1 or not sqlite
        ]
    return table


def _drains(driver: WakelineDriver, jobs: int, target: float | None) -> list[Row]:
    plain = Trial(f"Drain of {jobs:,}", driver, partial(drain.drain, jobs=jobs))
    return [
        Row(
            f"Drain, all {kind}",
            Trial(f"{jobs:,} {kind}", driver, partial(measures.drain, handler=name, jobs=jobs)),
            drain.RATE,
            plain,
            at_least=target,
        )
        for name, kind in _HANDLERS.items()
    ]


def _size(driver: WakelineDriver, jobs: int) -> Row:
    measure = partial(measures.drain, handler="dies_deep", jobs=jobs)
    trial = Trial(f"{jobs:,} long tracebacks", driver, measure, repeats=False)
    return Row("A dead letter with a long traceback", trial, measures.BYTES, at_most=4_000)


def _tick(driver: WakelineDriver, count: int, overlap: bool, brokers: int) -> Row:
    title = f"{count:,} schedules on one tick"
    title += ("" if overlap else ", no overlap") + (f", {brokers} brokers" if brokers > 1 else "")
    measure = partial(measures.tick, count=count, overlap=overlap, brokers=brokers)
    return Row(title, Trial(title, driver, measure, repeats=False), measures.LATE, at_most=1)
