"""The rows for these measures."""

from functools import partial

from benchmarks.cycles import measures
from benchmarks.drivers.wakeline import WakelineDriver
from benchmarks.sizes import Sizes
from benchmarks.trial import Row, Trial


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    driver = WakelineDriver(measures.SLOTS)
    short = Trial("Jobs of 10 ms", driver, partial(measures.short_jobs, jobs=sizes.jobs // 20))
    steps = max(2, sizes.jobs // 200)
    serial = Trial("One after another", driver, partial(measures.one_after_another, jobs=steps))

    def in_checkpoints(title: str, figure: str, target: float) -> Row:
        return Row(title, serial, figure, against_figure=measures.CHECKPOINT, at_most=target)

    return {
        "short": [Row("Jobs of 10 ms on 32 slots", short, measures.SHARE, at_least=88)],
        "serial": [
            in_checkpoints("A job in one ordered key, in checkpoints", measures.ORDERED, 2),
            in_checkpoints("A step of a chain, in checkpoints", measures.STEP, 2.5),
        ],
    }
