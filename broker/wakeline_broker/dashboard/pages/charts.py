"""Lays activity out as bars, 100 units high at the top of the scale."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from wakeline_broker.contract import Activity
from wakeline_broker.core.trends import DAY, HOUR, MINUTE
from wakeline_broker.dashboard.wording import duration, number

# Times range from milliseconds to days, so their scale gives each of these steps the same height.
_ROUND_TIMES = (0, 0.01, 0.1, 1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)
_MOST_LINES = 5


class Bar(NamedTuple):
    place: int
    """Which of the period's bars it is. Empty ones are left out."""
    height: float
    label: str
    peak: float = 0.0
    """The height of a paler bar behind it."""


class Chart(NamedTuple):
    title: str
    tone: str
    summary: str
    scale: list[tuple[float, str]]
    """The height and label of each line."""
    bars: list[Bar]


class _Times(NamedTuple):
    attempts: int
    total: float
    longest: float

    def __str__(self) -> str:
        return f"average {duration(self.total / self.attempts)}, longest {duration(self.longest)}"


def of(bars: Sequence[Activity]) -> list[Chart]:
    waits = [_Times(each.waits, each.waited, each.longest_wait) for each in bars]
    runs = [_Times(each.runs, each.ran, each.longest_run) for each in bars]
    return [
        _of_counts("Throughput", "good", "succeeded", [each.succeeded for each in bars]),
        _of_counts("Failed attempts", "bad", "failed", [each.failed for each in bars]),
        _of_times("Waiting time", "warn", "no attempt started", waits),
        _of_times("Running time", "info", "no attempt ended", runs),
    ]


def _of_counts(title: str, tone: str, verb: str, counts: list[int]) -> Chart:
    most = max(counts)
    unit = 10 ** int(math.log10(max(most, 1)))
    top = next(top for top in (2 * unit, 4 * unit, 6 * unit, 10 * unit) if top >= most)
    bars = [
        Bar(place, _visible(count / top), f"{number(count)} {verb}")
        for place, count in enumerate(counts)
        if count
    ]
    scale = [(100 * part, _short(top * part)) for part in (0, 0.5, 1)]
    return Chart(title, tone, f"{number(sum(counts))} {verb}", scale, bars)


def _of_times(title: str, tone: str, nothing: str, times: list[_Times]) -> Chart:
    attempts, totals, longests = zip(*times, strict=True)
    whole = _Times(sum(attempts), sum(totals), max(longests))
    lines = _ROUND_TIMES[: max(3, bisect_left(_ROUND_TIMES, whole.longest) + 1)]
    while len(lines) > _MOST_LINES:
        lines = (0, *reversed(lines[:0:-2]))

    def height(seconds: float) -> float:
        above = min(bisect_right(lines, seconds), len(lines) - 1)
        low, high = lines[above - 1], lines[above]
        part = math.log(seconds / low, high / low) if low else seconds / high
        return _visible((above - 1 + part) / (len(lines) - 1))

    bars = [
        Bar(place, height(each.total / each.attempts), str(each), height(each.longest))
        for place, each in enumerate(times)
        if each.attempts
    ]
    scale = [(100 * n / (len(lines) - 1), duration(t) if t else "0") for n, t in enumerate(lines)]
    return Chart(title, tone, str(whole) if whole.attempts else nothing, scale, bars)


def _visible(part: float) -> float:
    return min(100, max(1, round(100 * part, 1)))


def _short(count: float) -> str:
    size, unit = next(each for each in ((1e6, "M"), (1e3, "k"), (1, "")) if (count or 1) >= each[0])
    return f"{count / size:g}{unit}"
