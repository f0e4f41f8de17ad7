"""Rates and delays: against the peers, and against Wakeline's own plain drain."""

from functools import partial
from typing import Any

from benchmarks.driver import Driver, Producer, Session
from benchmarks.drivers.celery import CeleryDriver
from benchmarks.drivers.graphile import GraphileDriver
from benchmarks.drivers.huey import HueyDriver
from benchmarks.drivers.pgqueuer import PgQueuerDriver
from benchmarks.drivers.typescript import TypeScriptDriver
from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.measures import drain, enqueue, latency, outbox
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial

PLAIN = WakelineDriver()
PGQUEUER = PgQueuerDriver(tuned=False)
TUNED_PGQUEUER = PgQueuerDriver(tuned=True)


def against_peers(sizes: Sizes) -> dict[str, list[Row]]:
    jobs = sizes.jobs
    tuned = _drain(WakelineDriver(sizes.slots), jobs)
    thousand = _drain(WakelineDriver(1_000), jobs)
    threaded = _drain(WakelineDriver(sizes.threads, threaded=True), jobs // 2)
    sqlite = _drain(WakelineDriver(sizes.slots, sqlite=True), jobs)
    sparse = partial(latency.pickup, seconds=sizes.seconds * 5, gap=0.1)

    def drains(title: str, ours: Trial[Any], theirs: Trial[Any], target: float) -> Row:
        return Row(title, ours, drain.RATE, theirs, at_least=target)

    def enqueues(title: str, measure: partial[Any], target: float) -> list[Row]:
        ours, theirs = Trial(title, PLAIN, measure), Trial(title, PGQUEUER, measure)
        return [Row(title, ours, enqueue.RATE, theirs, at_least=target)]

    def pickups(title: str, ours: Trial[Any], theirs: Trial[Any]) -> list[Row]:
        return [
            Row(f"{title}, p50", ours, latency.P50, theirs, at_most=0.9),
            Row(f"{title}, p99", ours, latency.P99, theirs, at_most=1),
        ]

    return {
        "drain": [
            drains("Drain, tuned", tuned, _drain(TUNED_PGQUEUER, jobs), 2),
            drains("Drain, tuned", tuned, _drain(GraphileDriver(), jobs), 1.5),
        ],
        "thousand": [drains("Drain, 1,000 slots", thousand, _drain(TUNED_PGQUEUER, jobs), 2)],
        "defaults": [
            drains("Drain, defaults", _drain(PLAIN, jobs // 4), _drain(PGQUEUER, jobs // 4), 2)
        ],
        "def": [drains("Drain, def handler", threaded, _drain(CeleryDriver(), jobs // 20), 5)],
        "sqlite": [drains("Drain on SQLite", sqlite, _drain(HueyDriver(), jobs // 5), 5)],
        "typescript": [
            drains("Drain, TypeScript", _drain(TypeScriptDriver(sizes.slots), jobs), tuned, 1)
        ],
        "bulk": enqueues("Bulk enqueue", partial(enqueue.bulk, jobs=jobs), 1.3),
        "concurrent": enqueues(
            "Enqueue, 100 coroutines", partial(enqueue.concurrent, seconds=sizes.seconds), 3
        ),
        "blocking": enqueues(
            "Enqueue, one caller", partial(enqueue.blocking, seconds=sizes.seconds), 0.5
        ),
        "pickup": pickups("Enqueue to start", _pickup(PLAIN, sizes), _pickup(PGQUEUER, sizes)),
        "sparse": pickups(
            "Enqueue to start, 100 ms apart",
            *(Trial("Pickup, 100 ms apart", each, sparse) for each in (PLAIN, PGQUEUER)),
        ),
    }


def with_features(sizes: Sizes) -> dict[str, list[Row]]:
    jobs, tuned = sizes.jobs, WakelineDriver(sizes.slots)
    plain = _drain(tuned, jobs)
    observation = Trial("Observation", PLAIN, partial(latency.observation, seconds=sizes.seconds))
    observed = Trial("Observed drain", tuned, partial(drain.observed_drain, jobs=jobs))
    limited = _drain(WakelineDriver(sizes.slots, limit=sizes.slots * 10), jobs)
    keyed = _drain(WakelineDriver(sizes.slots, keys=1_000), jobs)
    forty, full = (_drain(WakelineDriver(40, limit=limit), jobs // 5) for limit in (None, 40))
    relay = Trial("Outbox relay", PLAIN, partial(outbox.relay, jobs=jobs))
    relayed = Trial("Outbox pickup", PLAIN, partial(outbox.pickup, seconds=sizes.seconds))
    quiet = partial(outbox.quiet_pickup, seconds=sizes.seconds)
    woken = Trial("Outbox pickup after quiet", PLAIN, partial(quiet, direct=False))
    direct = Trial("Pickup after quiet", PLAIN, partial(quiet, direct=True))
    return {
        "outbox.relay": [Row("Outbox relay", relay, outbox.RATE, at_least=10_000)],
        "outbox.pickup": [
            Row(
                "Outbox commit to start, p50",
                relayed,
                latency.P50,
                _pickup(PLAIN, sizes),
                at_most=3,
            )
        ],
        "outbox.quiet": [
            Row("Outbox commit to start after quiet, p50", woken, latency.P50, direct, at_most=3)
        ],
        "observer-delay": [
            Row(
                "Commit to observer, p50",
                observation,
                latency.P50,
                _pickup(PLAIN, sizes),
                at_most=2,
            )
        ],
        "observer": [
            Row("Drain with an observer", observed, drain.RATE, plain, at_least=0.7),
            Row("The observer's lag at its end", observed, drain.OBSERVER_LAG, at_most=1_000),
        ],
        "limit": [Row("Drain, limit never reached", limited, drain.RATE, plain, at_least=0.8)],
        "keys": [Row("Drain, 1,000 keys", keyed, drain.RATE, plain, at_least=0.5)],
        "full-limit": [Row("Drain, 40 slots, limit 40", full, drain.RATE, forty, at_least=0.9)],
    }


def at_a_distance(sizes: Sizes) -> dict[str, list[Row]]:
    def row(title: str, figure: str, ours: Trial[Any], theirs: Trial[Any]) -> Row:
        far, their_far = (
            Trial(f"{each.what}, 2 ms away", each.driver, each.measure, False, round_trip=0.002)
            for each in (ours, theirs)
        )
        return Row(f"2 ms away: {title}", far, figure, their_far)

    jobs, tuned = sizes.jobs, WakelineDriver(sizes.slots)
    few = jobs // 20
    return {
        "distant": [
            row("drain, tuned", drain.RATE, _drain(tuned, jobs), _drain(TUNED_PGQUEUER, jobs)),
            row("drain, defaults", drain.RATE, _drain(PLAIN, few), _drain(PGQUEUER, few)),
            row("enqueue to start", latency.P50, _pickup(PLAIN, sizes), _pickup(PGQUEUER, sizes)),
        ]
    }


def _drain(driver: Driver[Session], jobs: int) -> Trial[Session]:
    return Trial(f"Drain of {jobs:,}", driver, partial(drain.drain, jobs=jobs))


def _pickup(driver: Driver[Producer], sizes: Sizes) -> Trial[Producer]:
    return Trial("Pickup", driver, partial(latency.pickup, seconds=sizes.seconds))
