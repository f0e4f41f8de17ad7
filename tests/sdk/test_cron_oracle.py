"""Compares the search for ticks with a clock that is read every minute, across odd changes."""

import random
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from wakeline_protocol.cron import ticks_after, ticks_before

DAY = 86_400
MINUTE = timedelta(minutes=1)
# A zone, and a day on which its clocks change.
CHANGES = [
    ("Pacific/Chatham", "2027-04-03"),  # At a quarter to the hour.
    ("Pacific/Chatham", "2026-09-26"),
    ("Australia/Lord_Howe", "2027-04-03"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-10-03"),
    ("Antarctica/Troll", "2025-03-30"),  # By two hours.
    ("Antarctica/Troll", "2025-10-26"),
    ("America/Havana", "2025-03-09"),  # At midnight.
    ("America/Havana", "2025-11-02"),
    ("America/Santiago", "2025-04-06"),  # Back into the day before.
    ("America/St_Johns", "2010-11-07"),  # The same, from a minute past midnight.
    ("Asia/Kathmandu", "1985-12-31"),  # By a quarter of an hour, into a new year.
    ("Pacific/Apia", "2011-12-30"),  # Over a whole day.
    ("Pacific/Kwajalein", "1969-09-30"),  # Back by 23 hours.
]
MINUTES = {
    "*": range(60),
    "*/20": (0, 20, 40),
    "0": (0,),
    "15": (15,),
    "0,30": (0, 30),
    "50": (50,),
}
HOURS = {
    "*": range(24),
    "*/2": range(0, 24, 2),
    "*/3": range(0, 24, 3),
    "0": (0,),
    "2": (2,),
    "1-3": (1, 2, 3),
    "23": (23,),
}
WEEKDAYS = {"*": range(7), "0": (0,), "1-6": range(1, 7), "1,3,5": (1, 3, 5)}


def read_clock(zone, middle):
    """Each minute's instant, the time shown, and the times that are reached for the first time."""
    readings, latest = [], None
    for instant in range(middle - 2 * DAY, middle + 3 * DAY, 60):
        shown = datetime.fromtimestamp(instant, ZoneInfo(zone)).replace(tzinfo=None)
        latest = latest or shown - MINUTE
        reached = [latest + MINUTE * (n + 1) for n in range((shown - latest) // MINUTE)]
        readings.append((instant, shown, reached))
        latest = max(latest, shown)
    return readings


def expected_ticks(readings, minute, hour, weekday):
    minutes, hours, weekdays = MINUTES[minute], HOURS[hour], WEEKDAYS[weekday]
    follows_clock = "*" in minute + hour
    return [
        instant
        for instant, shown, reached in readings
        for time in ([shown] if follows_clock else reached)
        if time.minute in minutes and time.hour in hours and time.isoweekday() % 7 in weekdays
    ]


def compare(zone, middle, fields, draw):
    readings = read_clock(zone, middle)
    change = next(at for at, shown, reached in readings if reached != [shown])
    for each in fields:
        expression = "{} {} * * {}".format(*each)
        ticks = sorted(set(expected_ticks(readings, *each)))
        near = [change + draw.uniform(-7200, 7200) for _ in range(3)]
        for start in (change - DAY, change - 1, change, change + 1, change + DAY, *near):
            later = ticks[bisect_right(ticks, start) :][:30]
            found = list(islice(ticks_after(expression, zone, start), len(later)))
            assert found == later, f"{expression} in {zone}, after {start}"
            earlier = ticks[: bisect_left(ticks, start)][::-1][:30]
            found = list(islice(ticks_before(expression, zone, start), len(earlier)))
            assert found == earlier, f"{expression} in {zone}, before {start}"


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.drill
def test_searching_either_way_finds_the_ticks_that_watching_the_clock_does(zone, day):
    draw = random.Random(zone + day)
    drawn = [[draw.choice(list(field)) for field in (MINUTES, HOURS, WEEKDAYS)] for _ in range(15)]
    middle = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())
    compare(zone, middle, [("0", "*/2", "*"), *drawn], draw)


def test_a_rare_wildcard_is_found_across_years_of_changes():
    zone, expression = "Australia/Lord_Howe", "*/30 2 29 2 *"
    first, second = (datetime(y, 2, 29, 2, tzinfo=ZoneInfo(zone)).timestamp() for y in (2028, 2032))
    assert next(ticks_after(expression, zone, first + 1800)) == second
    assert next(ticks_before(expression, zone, second)) == first + 1800
