"""Brokers deal with each tick once between them."""

import math
from collections import Counter
from collections.abc import Iterator

from torture.declared import EVERY, SOLITARY
from torture.evidence import ENDED, Evidence


def each_tick_is_one_job_or_a_recorded_skip(run: Evidence) -> Iterator[str]:
    """Ticks go by their number: tick n falls n intervals after the epoch."""
    jobs = Counter((schedule, float(tick) / EVERY) for schedule, tick, _ in run.read("ticks"))
    skipped: set[tuple[str, float]] = set()
    cursors = [(float(when), name, _number(tick)) for when, name, tick in run.read("cursors")]
    noted: dict[tuple[str, ...], float] = {}
    for *skip, asked in run.read("skips"):
        noted[tuple(skip)] = max(noted.get(tuple(skip), 0), float(asked))
    for (schedule, first, last, count), latest in sorted(noted.items()):
        numbers = range(_number(first), _number(last) + 1)
        # After a rewind, the ticks from the copy's cursor on are decided again.
        again = [tick for when, name, tick in cursors if name == schedule and when > latest]
        kept = range(numbers.start, min([numbers.stop, *again]))
        skipped.update((schedule, number) for number in kept)
        if len(numbers) != int(count):
            yield f"{schedule} counts {count} skipped ticks from {first} to {last}"
    due: set[tuple[str, float]] = set()
    for schedule, created, cursor in run.read("schedules"):
        numbers = range(_number(created) + 1, _number(cursor))
        due.update((schedule, number) for number in numbers)
        if numbers and not any(name == schedule for name, _ in jobs):
            yield f"{schedule} passed {len(numbers)} ticks, and made no job"
    for tick in sorted(due | skipped | jobs.keys()):
        name, made = f"the tick of {tick[0]} at {tick[1] * EVERY}", jobs[tick]
        if tick not in due:
            yield f"{name} was dealt with, and was never due"
        elif made + (tick in skipped) != 1:
            yield f"{name} made {made} jobs, and was {'' if tick in skipped else 'not '}skipped"


def _number(instant: str) -> int:
    return math.floor(float(instant) / EVERY)


def ticks_overlap_only_if_allowed(run: Evidence) -> Iterator[str]:
    jobs = {job for schedule, _, job in run.read("ticks") if schedule == SOLITARY}
    unfinished: set[str] = set()
    for move in run.moves:
        if move.job in jobs and move.reason == "enqueued":
            if unfinished:
                yield f"{SOLITARY} made {move.job} before {min(unfinished)} had ended"
            unfinished.add(move.job)
        elif move.state in ENDED:
            unfinished.discard(move.job)
