"""Times on a chart, in the viewer's time zone."""

from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from starlette.requests import Request

from wakeline_broker.core.trends import DAY, HOUR, MINUTE

_ZONE_COOKIE = "wakeline_zone"  # static/zone.js sets it.
_GAPS = (2 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, 2 * DAY, 7 * DAY)
_MOST_TICKS = 6


def zone_of(request: Request) -> tzinfo:
    try:
        return ZoneInfo(unquote(request.cookies.get(_ZONE_COOKIE, "")[:100]))
    except (KeyError, ValueError, OSError):
        return UTC


def ticks(starts: range, zone: tzinfo) -> list[tuple[float, str]]:
    """Round local times, each with how far along the axis it lies, from 0 to 1."""
    length = starts.stop - starts.start
    gap = timedelta(seconds=next(gap for gap in _GAPS if length <= gap * _MOST_TICKS))
    # Within a zone, sums follow the wall clock, which keeps the ticks round when clocks change.
    # The first day of the calendar is a Monday, so a week's tick is one too.
    origin = datetime(1, 1, 1, tzinfo=zone)
    first = (datetime.fromtimestamp(starts.start, zone) - origin) // gap
    reach = length // int(gap.total_seconds()) + 1 + timedelta(hours=1) // gap
    found = {}
    for wall in (origin + n * gap for n in range(first - reach, first + 2 * reach)):
        # Where clocks go back a time comes twice, and where they go forwards not at all.
        for at in {wall.timestamp(), wall.replace(fold=1).timestamp()}:
            if starts.start <= at < starts.stop and datetime.fromtimestamp(at, zone) == wall:
                label = f"{wall:%H:%M}" if wall.hour or wall.minute else f"{wall.day} {wall:%b}"
                found[(at - starts.start) / length] = label
    return sorted(found.items())


def spans(starts: range, zone: tzinfo) -> list[str]:
    """From when to when each bar counts."""
    clock = "%H:%M:%S" if starts.step < MINUTE else "%H:%M"
    edges = [datetime.fromtimestamp(at, zone) for at in (*starts, starts.stop)]
    return [
        f"{start:%a} {start.day} {start:%b}, {start:{clock}} to {end:{clock}}"
        for start, end in pairwise(edges)
    ]
