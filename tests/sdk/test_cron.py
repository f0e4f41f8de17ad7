from datetime import UTC, datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from wakeline_protocol.cron import check, ticks_after, ticks_before

DAY = 86_400
# A zone, a day on which its clocks change, and a time that they skip or repeat.
CHANGES = [
    ("Europe/Berlin", "2025-03-30", "02:30"),
    ("Europe/Berlin", "2025-10-26", "02:30"),
    ("America/New_York", "2025-03-09", "02:30"),
    ("America/New_York", "2025-11-02", "01:30"),
    ("Australia/Lord_Howe", "2025-10-05", "02:15"),
    ("Australia/Lord_Howe", "2025-04-06", "01:45"),
    ("America/Santiago", "2025-09-07", "00:30"),
    ("America/Santiago", "2025-04-05", "23:30"),
]


def at(text):
    return datetime.fromisoformat(text).timestamp()


def between(expression, zone, start, end):
    return list(takewhile(lambda tick: tick < end, ticks_after(expression, zone, start)))


@pytest.mark.parametrize("seconds", ["", "10 "])
@pytest.mark.parametrize(("zone", "day", "time"), CHANGES)
def test_a_daily_time_fires_once_on_the_day_the_clocks_change(zone, day, time, seconds):
    hour, minute = time.split(":")
    expression, middle = f"{seconds}{minute} {hour} * * *", at(f"{day}T00:00Z")
    ticks = between(expression, zone, middle - 4 * DAY, middle + 4 * DAY)
    days = [datetime.fromtimestamp(tick, ZoneInfo(zone)).toordinal() for tick in ticks]
    assert days == list(range(days[0], days[0] + 8))

    for instant in [*range(int(middle - DAY), int(middle + 2 * DAY), 900), *ticks[1:-1]]:
        assert next(ticks_after(expression, zone, instant)) == min(t for t in ticks if t > instant)
        assert next(ticks_before(expression, zone, instant)) == max(t for t in ticks if t < instant)


@pytest.mark.parametrize(("zone", "day"), [change[:2] for change in CHANGES])
def test_a_wildcard_keeps_its_pace_while_the_clocks_change(zone, day):
    start = at(f"{day}T00:00Z") - DAY
    expected = [start + 900 * n for n in range(1, 288)]
    assert between("*/15 * * * *", zone, start, start + 3 * DAY) == expected
    backwards = ticks_before("*/15 * * * *", zone, start + 3 * DAY)
    assert list(islice(backwards, 287)) == expected[::-1]


def test_skipped_times_fire_once_as_the_clocks_jump():
    ticks = ticks_after("0,30 2 * * *", "Europe/Berlin", at("2025-03-30T00:00+01:00"))
    assert list(islice(ticks, 2)) == [at("2025-03-30T03:00+02:00"), at("2025-03-31T02:00+02:00")]


def test_a_fraction_of_a_second_counts():
    assert next(ticks_after("@hourly", "", 3599.5)) == 3600
    assert next(ticks_before("@hourly", "", 3600.5)) == 3600


@pytest.mark.parametrize(
    ("alias", "first"),
    [("@daily", (2025, 1, 2)), ("@weekly", (2025, 1, 5)), ("@YEARLY", (2026, 1, 1))],
)
def test_aliases_mean_what_they_do_in_cron(alias, first):
    check(alias, "")
    tick = next(ticks_after(alias, "", at("2025-01-01T00:00Z")))
    assert tick == datetime(*first, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("expression", "zone", "cause"),
    [
        ("61 * * * *", "", "bad minute"),
        ("* * *", "", "number of fields"),
        ("@reboot", "", "@hourly"),
        ("0 0 30 2 *", "", "day-of-month"),
        ("0 0 */20 * 1#2", "", "never fires"),
        ("1," * 600 + "1 * * * *", "", "limit of 1,000"),
        ("@daily", "Europe/Berlinn", "IANA"),
        ("@daily", "Europe", "IANA"),
        ("@daily", "../UTC", "IANA"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_or_zone_is_refused_with_its_cause(expression, zone, cause):
    with pytest.raises(ValueError, match=cause):
        check(expression, zone)
