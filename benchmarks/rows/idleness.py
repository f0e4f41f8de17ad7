"""Wakeline beside many queues with nothing to start, or many waiting callers, on each store."""

from functools import partial

from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.measures import idleness
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    def on(crowd: idleness.Crowd, sqlite: bool) -> list[Row]:
        size = max(1, sizes.crowd // crowd.share)
        title = f"{size:,} {crowd.name}"
        measure = partial(
            idleness.beside, crowd=crowd, size=size, jobs=sizes.jobs // 2, seconds=sizes.seconds
        )
        trial = Trial(title, WakelineDriver(sqlite=sqlite), measure, repeats=False)
        rate, lone = idleness.RATE, idleness.LONE
        return [
            Row(f"{title}: idle", trial, idleness.IDLE, at_most=5),
            Row(f"{title}: drain", trial, rate, against_figure=idleness.RATE_PLAIN, at_least=0.8),
            Row(f"{title}: lone job", trial, lone, against_figure=idleness.LONE_PLAIN, at_most=2),
        ]

    return {
        f"beside.{name}": [*on(crowd, sqlite=False), *on(crowd, sqlite=True)]
        for name, crowd in idleness.CROWDS.items()
    }
