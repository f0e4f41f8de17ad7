"""The rows for durable jobs."""

from functools import partial

from benchmarks.drivers import dbos
from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.durable import measures, method, suspended
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial

DRIVER = WakelineDriver(1_000)
# Ten times as many, at a cost that grew with their number, would cost ten times as much each.
LINEAR = 1.5
# What "as with none" allows for noise. An idle core is counted in a few ticks of 10 ms.
SAME_CPU, SAME_MEMORY = 2, 1.1


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    samples = max(2, round(sizes.seconds * 15))
    live = Trial("Live", DRIVER, partial(measures.liveness, samples=samples), repeats=False)
    return {
        "durable.calls": _against_dbos(max(2, sizes.jobs * 3 // 1_000), samples),
        "durable.suspended": _beside_suspended(sizes),
        "durable.linear": _growth(sizes.jobs // 100, sizes.jobs // 10),
        "durable.live": [
            Row("From emit to a reader", live, measures.EMIT, at_most=100),
            Row("From a cancel to the handler", live, measures.CANCEL, at_most=100),
        ],
    }


def _against_dbos(jobs: int, signals: int) -> list[Row]:
    what = "Recorded calls"
    ours = Trial(what, DRIVER, partial(measures.recorded_calls, count=jobs, signals=signals))
    theirs = Trial(
        what, dbos.DbosDriver(), partial(dbos.recorded_calls, jobs=jobs, signals=signals)
    )
    together = f"{jobs:,} jobs of {method.CALLS} recorded calls, at once"
    return [
        Row(together, ours, method.TOGETHER, theirs, at_least=5),
        Row("One job's calls, one after another", ours, method.SERIAL, theirs, at_least=0.8),
        Row("From a signal to the handler going on", ours, method.SIGNAL, theirs, at_most=0.7),
    ]


def _beside_suspended(sizes: Sizes) -> list[Row]:
    title = f"{sizes.blocked:,} suspended jobs"
    measure = partial(
        suspended.beside,
        suspended=sizes.blocked,
        drained=sizes.jobs // 2,
        seconds=sizes.seconds * 2,
    )
    trial = Trial(title, DRIVER, measure, repeats=False)

    def row(what: str, figure: str, least: float | None = None, most: float | None = None) -> Row:
        beside, without = map(figure.format, (suspended.WITH, suspended.WITHOUT))
        return Row(f"{title}: {what}", trial, beside, None, without, least, most)

    return [
        row("idle", suspended.IDLE, most=SAME_CPU),
        row("memory", suspended.MEMORY, most=SAME_MEMORY),
        row("drain", suspended.RATE, least=0.9),
    ]


def _growth(few: int, many: int) -> list[Row]:
    trial = Trial("Large jobs", DRIVER, partial(measures.growth, sizes=(few, many)), repeats=False)
    return [
        Row(
            f"{many:,} {kind} in one job",
            trial,
            measures.cost_of_each(many, kind),
            against_figure=measures.cost_of_each(few, kind),
            at_most=LINEAR,
        )
        for kind in measures.KINDS
    ]
