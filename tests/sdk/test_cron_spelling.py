from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from harness import eventually
from wakeline import App, DefinitionError
from wakeline.v1.job_pb2 import NewJob
from wakeline.v1.schedule_pb2 import DeclareSchedulesRequest, ScheduleDeclaration
from wakeline.v1.schedule_pb2_grpc import ScheduleServiceStub
from wakeline_protocol.cron import check, ticks_after

START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()


def ticks(expression, zone=""):
    return list(islice(ticks_after(expression, zone, START), 30))


def declare(cron, timezone=None):
    app = App()
    app.schedule("s", cron, app.call("job"), timezone=timezone)
    [declared] = app.registry.schedules.values()
    return declared


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 0,6"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * Fri-Mon,wed", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * 7-1", "0 9 * * 0,1"),
        ("0 9 * * 5-2/2", "0 9 * * 5,0,2"),
        ("0 9 * * Tues,Thursday", "0 9 * * 2,4"),
        ("0 9 * * monday#2", "0 9 * * 1#2"),
        ("0 0 1 November-FEB *", "0 0 1 1,2,11,12 *"),
        ("0 22-4/3 * * *", "0 1,4,22 * * *"),
        ("58-1 0 0 30-1 * *", "0,1,58,59 0 0 1,30,31 * *"),
        ("*/60 */24 * */12 */7", "0 0 * 1 0"),
        ("0 0 */1 * 1", "0 0 * * 1"),
        ("0 0 LW * *", "0 0 lw * *"),
    ],
)
def test_an_expression_means_what_it_says(typed, meant):
    assert ticks(declare(typed).cron) == ticks(meant)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("*/90 * * * *", "steps the minute by 90.*every="),
        ("*/120 * * * * *", "steps the second by 120"),
        ("0 1,2/36 * * *", "steps the hour by 36"),
        ("0 0 */45 * *", "steps the day of the month by 45"),
        ("0 0 1 */18 *", "steps the month by 18"),
        ("0 0 * * */14", "steps the day of the week by 14"),
        ("0 0 */2 * 1", "both day fields.*1-31/2"),
        ("0 0 0 1-7 * */7", "both day fields.*MON#1"),
        ("0 24-2 * * *", "bad hour"),
        ("0 0 5-0 * *", "bad day-of-month"),
        ("0 0 * * 8-1", "bad day-of-week"),
        ("0 0 * * 6-1/0", "bad day-of-week"),
        ("0 0 * * MONKEY", "bad day-of-week"),
        ("0 0 * * 0MON", "bad day-of-week"),
        ("0 0 * MON *", "bad month"),
    ],
)
def test_an_expression_that_would_surprise_is_refused_where_it_is_declared(typed, said):
    with pytest.raises(DefinitionError, match=said):
        declare(typed)


def test_a_day_that_matches_either_day_field_has_a_tick():
    days = [datetime.fromtimestamp(at, UTC).day for at in ticks(declare("0 0 1-31/2 * 1").cron)]
    assert days[:5] == [3, 5, 6, 7, 9]


def test_a_broker_keeps_the_meaning_of_what_an_older_worker_declares(app, raw):
    assert ticks("*/90 * * * *") == ticks("0 * * * *")
    days = [datetime.fromtimestamp(at, UTC).day for at in ticks("0 0 */2 * 1")]
    assert days[:3] == [13, 27, 3]
    job = NewJob(name="job", queue="default")
    older = [
        ScheduleDeclaration(id="step", cron="* * * * */18,1-12 *", timezone="utc", job=job),
        ScheduleDeclaration(id="days", cron="* * * */2,1-31 * 0-6", job=job),
    ]
    ScheduleServiceStub(raw.channel).DeclareSchedules(DeclareSchedulesRequest(schedules=older))
    eventually(lambda: [bool(each.last_tick) for each in app.admin.schedules()] == [True, True])


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("utc", "UTC"),
        ("europe/berlin", "Europe/Berlin"),
        ("AMERICA/NEW YORK ", "America/New_York"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (UTC, "UTC"),
    ],
)
def test_a_zone_is_found_in_any_case(typed, name):
    assert declare("@daily", typed).timezone == name
    assert ticks("@daily", str(typed)) == ticks("@daily", name)


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ("Tokyo", "Asia/Tokyo"),
        ("Europe/Lodnon", "Europe/London"),
        ("GMT+2", "Europe/Berlin"),
        ("CEST", "Europe/Berlin"),
    ],
)
def test_an_unknown_zone_is_refused_with_a_likely_one(typed, suggested):
    with pytest.raises(ValueError, match=f"such as '{suggested}'"):
        check("@daily", typed)
