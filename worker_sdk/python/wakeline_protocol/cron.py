"""When a cron expression ticks. The SDK and the broker share this reading of it.

An expression that names its hours and minutes means times of day, and each fires once a day: the
first time round if the clocks go back over it, and as they jump if they skip it. One whose hour or
minute starts with `*` follows the clock through both changes.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from wakeline_protocol.cron_spelling import expand
from wakeline_protocol.zones import zone_named

_MAX_LENGTH = 1000
_DAY = 86_400
# Any instant will do: the calendar repeats within the 50 years that cronsim searches.
_PROBE = datetime(2001, 1, 1, tzinfo=UTC)


def check(expression: str, timezone: str) -> None:
    """Raise `ValueError` unless the expression ticks and the zone exists. An empty zone is UTC."""
    if len(expression) > _MAX_LENGTH:
        raise ValueError(
            f"cron has {len(expression):,} characters, over the limit of {_MAX_LENGTH:,}; "
            "use ranges and steps"
        )
    try:
        first = next(CronSim(expand(expression), _PROBE), None)
    except CronSimError as error:
        raise ValueError(
            f"cron {expression!r} is not valid: {str(error).lower()}; write minute, hour, day of "
            "month, month and day of week, as in '30 2 * * *', or one of "
            "@hourly, @daily, @weekly, @monthly and @yearly"
        ) from None
    if first is None:
        raise ValueError(f"cron {expression!r} never fires: no date matches its days and months")
    zone_named(timezone)


def ticks_after(expression: str, timezone: str, instant: float) -> Iterator[float]:
    """The ticks strictly after an instant, earliest first, in Unix seconds."""
    for tick in _candidates(expression, timezone, math.floor(instant), reverse=False):
        if tick > instant:
            yield (instant := tick)


def ticks_before(expression: str, timezone: str, instant: float) -> Iterator[float]:
    """The ticks strictly before an instant, latest first, in Unix seconds."""
    for tick in _candidates(expression, timezone, math.ceil(instant), reverse=True):
        if tick < instant:
            yield (instant := tick)


def _candidates(expression: str, timezone: str, start: int, *, reverse: bool) -> Iterator[float]:
    """Ticks in order. Near a change of the clocks some repeat, or lie behind the start.

    cronsim is only ever shown a clock that runs evenly. Given a zone, it misses ticks or never
    returns where the clocks change by half an hour, or at a quarter to.
    """
    expression, zone = expand(expression), zone_named(timezone)
    minute, hour = expression.split()[-5:-3]
    search = _by_the_clock if minute.startswith("*") or hour.startswith("*") else _times_of_day
    return map(float, search(expression, zone, start, reverse))


def _by_the_clock(expression: str, zone: ZoneInfo, start: int, reverse: bool) -> Iterator[int]:
    """Every instant at which the clocks show a match. Each change of them begins a new search."""
    step = -1 if reverse else 1
    reached = start + step
    while True:
        offset = _offset(zone, reached)
        for time in _matches(expression, reached - step + offset, reverse):
            tick = time - offset
            if (change := _first_change(zone, reached, tick)) is not None:
                reached = change
                break
            yield (reached := tick)
        else:
            return


def _times_of_day(expression: str, zone: ZoneInfo, start: int, reverse: bool) -> Iterator[int]:
    # The clock is set by both sides of any recent change.
    clocks = [start + _offset(zone, at) for at in (start - _DAY, start)]
    for time in _matches(expression, max(clocks) if reverse else min(clocks), reverse):
        yield _first_reached(time, zone)


def _matches(expression: str, clock: int, reverse: bool) -> Iterator[int]:
    """The matching times beyond `clock`. A time is the instant at which UTC would show it."""
    times = CronSim(expression, datetime.fromtimestamp(clock, UTC), reverse)
    return (int(time.timestamp()) for time in times)


def _first_reached(time: int, zone: ZoneInfo) -> int:
    """The instant at which a zone's clocks first show a time, or jump over it."""
    shown = datetime.fromtimestamp(time, UTC).replace(tzinfo=zone)
    # A skipped time is read by the old offset, or with `fold` by the new one, which is earlier.
    instant, folded = int(shown.timestamp()), int(shown.replace(fold=1).timestamp())
    jump = _first_change(zone, folded, instant) if folded < instant else None
    return instant if jump is None else jump


def _first_change(zone: ZoneInfo, start: int, end: int) -> int | None:
    """The first second with another offset than `start`, going either way as far as `end`."""
    offset, step = _offset(zone, start), 1 if start <= end else -1
    seconds = range(start, end + step, step)
    # No zone changes its clocks and changes them back within a day.
    for first in range(0, len(seconds), _DAY):
        day = seconds[first : first + _DAY]
        if _offset(zone, day[-1]) != offset:
            return day[bisect_left(day, True, key=lambda at: _offset(zone, at) != offset)]
    return None


def _offset(zone: ZoneInfo, instant: int) -> int:
    return int((datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds())
