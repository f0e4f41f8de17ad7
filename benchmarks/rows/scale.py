"""Wakeline alone, with many jobs, many workers or much time. Each trial runs once."""

from functools import partial
from typing import Any

from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.measures import (
    backlog,
    claims,
    crowd,
    drain,
    footprint,
    latency,
    overload,
    pages,
    searches,
    steady,
)
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial

FLAT = 1.25


def with_a_backlog(sizes: Sizes, *, finish: bool) -> dict[str, list[Row]]:
    """With `finish`, all three names use the one loaded store."""
    tuned, many = WakelineDriver(sizes.slots), sizes.backlog
    jobs = min(sizes.jobs, many)
    short = Trial(f"First {jobs:,}", tuned, partial(backlog.drain, backlog=jobs, jobs=jobs))
    measure = partial(backlog.drain_and_purge, seconds=sizes.seconds) if finish else backlog.drain
    long = Trial(f"Backlog of {many:,}", tuned, partial(measure, backlog=many, jobs=jobs), False)

    def finished(what: str, figure: str, empty: str) -> Row:
        return Row(f"{many:,} finished: {what}", long, figure, against_figure=empty, at_most=2)

    return {
        "backlog": [Row(f"Drain from {many:,}, no ANALYZE", long, drain.RATE, short, at_least=0.8)],
        "finished": [
            finished("counts", backlog.COUNTS, backlog.COUNTS_EMPTY),
            finished("claim", claims.LOADED, claims.EMPTY),
            finished("claim, purging", backlog.CLAIM_WHILE_PURGING, claims.EMPTY),
        ],
        "pages": [Row(f"{many:,} finished: slowest page", long, pages.SLOWEST, at_most=200)],
    }


def with_a_past(sizes: Sizes) -> dict[str, list[Row]]:
    def rows(store: str, driver: WakelineDriver) -> list[Row]:
        title = f"{sizes.backlog:,} jobs on {store}"
        trial = Trial(title, driver, partial(searches.with_a_past, jobs=sizes.backlog), False)
        return [
            Row(f"{title}: slowest page", trial, pages.SLOWEST, at_most=100),
            Row(f"{title}: longest search", trial, searches.LONGEST),
        ]

    return {
        "searches.postgres": rows("PostgreSQL", WakelineDriver()),
        "searches.sqlite": rows("SQLite", WakelineDriver(sqlite=True)),
    }


def behind_obstacles(sizes: Sizes) -> dict[str, list[Row]]:
    driver = WakelineDriver(broker_options=claims.BROKER_OPTIONS)

    def row(kind: claims.Obstacle) -> Row:
        jobs = sizes.blocked // kind.share
        title = f"Claim behind {jobs:,} {kind.name}"
        measure = partial(claims.behind, kind=kind, jobs=jobs, seconds=sizes.seconds)
        trial = Trial(title, driver, measure, repeats=False)
        return Row(title, trial, claims.LOADED, against_figure=claims.EMPTY, at_most=2)

    return {f"blocked.{name}": [row(kind)] for name, kind in claims.OBSTACLES.items()}


def footprints(sizes: Sizes) -> dict[str, list[Row]]:
    plain, tuned = WakelineDriver(), WakelineDriver(sizes.slots)
    many = f"{sizes.workers:,} workers"
    gather = partial(crowd.crowd, workers=sizes.workers, seconds=sizes.seconds)
    workers = Trial(many, plain, gather, repeats=False)
    idle = Trial("Idle", plain, partial(footprint.idle, seconds=sizes.seconds * 5), repeats=False)

    def memory(what: str, driver: WakelineDriver, jobs: int, **options: Any) -> list[Row]:
        measure = partial(footprint.memory, jobs=jobs, **options)
        trial = Trial(f"Memory, {jobs:,} {what}", driver, measure, repeats=False)
        return [
            Row(
                f"Memory of the {role}, {what}",
                trial,
                footprint.PEAK.format(role),
                against_figure=footprint.SMALL_PEAK.format(role),
                at_most=FLAT,
            )
            for role in ("broker", "worker")
        ]

    return {
        "workers": [
            Row(f"{many}: database", workers, crowd.CONNECTIONS, at_most=10),
            Row(f"{many}: broker", workers, crowd.MEMORY, at_most=400),
            Row(f"{many}: woken by one job", workers, crowd.WOKEN, at_most=1),
            Row(
                f"{many}: delay", workers, crowd.DELAY, against_figure=crowd.DELAY_ALONE, at_most=2
            ),
        ],
        "memory.plain": memory("small jobs", tuned, sizes.jobs * 2),
        "memory.stalled": memory("stalled observer", tuned, sizes.jobs * 2, stalled=True),
        "memory.large": memory("2 MiB jobs", plain, max(10, sizes.jobs // 250), large=True),
        "idle": [Row("Idle broker, workers waiting", idle, footprint.IDLE, at_most=1)],
    }


def overloaded(sizes: Sizes) -> dict[str, list[Row]]:
    flood = partial(overload.flood, seconds=sizes.seconds * 20)
    trial = Trial("Overload", WakelineDriver(), flood, repeats=False, link_rate=overload.LINK_RATE)
    rate, link = overload.ACKNOWLEDGED, overload.LINK
    return {
        "overload": [
            Row("Overload: acknowledged", trial, rate, against_figure=link, at_least=0.8),
            Row("Overload: broker", trial, overload.MEMORY, at_most=400),
            Row("Overload: small enqueue", trial, overload.SMALL, at_most=2000),
        ]
    }


def over_time(sizes: Sizes) -> dict[str, list[Row]]:
    seconds = sizes.minutes * 60
    hold = partial(steady.old_snapshot, hold=sizes.hold)
    snapshot = Trial("Old snapshot", WakelineDriver(sizes.slots), hold, repeats=False)
    purging = WakelineDriver(sizes.threads, broker_options=backlog.purging(int(seconds / 10) or 1))
    mix = partial(steady.sustained, seconds=seconds, rate=sizes.rate)
    run = Trial("Sustained", purging, mix, repeats=False)

    def drift(what: str, figure: str, bound: float) -> Row:
        early = steady.early(figure)
        return Row(f"Sustained: last {what}", run, figure, against_figure=early, at_most=bound)

    return {
        "snapshot": [
            Row(
                "Old snapshot, held",
                snapshot,
                steady.HELD,
                against_figure=steady.BEFORE,
                at_least=0.6,
            ),
            Row(
                "Old snapshot, released",
                snapshot,
                steady.AFTER,
                against_figure=steady.BEFORE,
                at_least=steady.RECOVERED,
            ),
        ],
        "sustained": [
            Row("Sustained: rate", run, steady.RATE, against_figure=steady.OFFERED, at_least=0.95),
            drift("delay, p50", latency.P50, 2),
            drift("delay, p99", latency.P99, 2),
            drift("database size", steady.DATABASE, 2),
            drift("broker memory", steady.BROKER, FLAT),
        ],
    }
