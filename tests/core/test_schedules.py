from datetime import datetime

import pytest
from msgspec.structs import replace

from harness.specimen import new_job
from wakeline_broker.contract import Recurrence, SkippedTicks
from wakeline_broker.core import schedules


def declared(now=0.0, **fields):
    fields = fields if "cron" in fields else {"every": 100.0} | fields
    return schedules.declare(None, Recurrence(id="s", job=new_job(), **fields), now)


def test_nothing_happens_before_the_tick():
    schedule = declared()
    assert schedules.tick(schedule, False, 99.9) == (schedule, None)


def test_brokers_make_the_same_job_of_a_tick_and_another_of_the_next():
    schedule, job = schedules.tick(declared(), False, 100)
    assert (job.due_at, job.origin.tick, schedule.next_tick) == (100, 100, 200)
    assert schedules.tick(declared(), False, 103)[1] == job
    assert schedules.tick(schedule, False, 200)[1].id != job.id


def test_missed_ticks_become_one_job_and_are_recorded():
    schedule, job = schedules.tick(declared(), False, 490)
    assert (job.origin.tick, schedule.next_tick) == (400, 500)
    assert schedule.skipped == (SkippedTicks(100, 300, 3, "missed"),)


def test_a_schedule_that_skips_missed_ticks_still_runs_one_that_is_a_little_late():
    assert schedules.tick(declared(skip_missed=True), False, 410)[1].origin.tick == 400
    schedule, job = schedules.tick(declared(skip_missed=True), False, 490)
    assert (job, schedule.skipped) == (None, (SkippedTicks(100, 400, 4, "missed"),))


def test_overlapping_ticks_are_skipped_as_one_run_only_if_asked():
    assert schedules.tick(declared(), True, 100)[1]
    schedule = declared(no_overlap=True)
    for now in (100, 200):
        schedule, job = schedules.tick(schedule, True, now)
        assert job is None
    assert schedule.skipped == (SkippedTicks(100, 200, 2, "overlap"),)


def test_resuming_skips_the_ticks_of_the_pause():
    schedule = schedules.resume(replace(declared(), paused=True), 250)
    assert (schedule.paused, schedule.next_tick) == (False, 300)
    assert schedule.skipped == (SkippedTicks(100, 200, 2, "paused"),)


def test_a_new_timing_moves_the_cursor_unless_a_tick_is_overdue():
    schedule = declared()
    faster = replace(schedule.recurrence, every=7.0)
    assert schedules.declare(schedule, schedule.recurrence, 950) == schedule
    assert schedules.declare(schedule, faster, 50).next_tick == 56
    assert schedules.declare(schedule, faster, 150).next_tick == 100


def test_an_interval_that_floats_cannot_hold_neither_skips_nor_repeats():
    schedule, ticks = declared(1.8e9, every=0.1), set()
    for _ in range(1000):
        schedule, job = schedules.tick(schedule, False, schedule.next_tick)
        ticks.add(job.origin.tick)
    assert (len(ticks), schedule.skipped) == (1000, ())


@pytest.mark.parametrize("eve", ["2026-03-28", "2026-10-24"])
def test_a_daily_time_fires_once_a_day_as_the_clocks_change(eve):
    start = datetime.fromisoformat(f"{eve}T12:00Z").timestamp()
    schedule, jobs = declared(start, cron="30 2 * * *", timezone="Europe/Berlin"), []
    for minutes in range(0, 24 * 60, 10):
        schedule, job = schedules.tick(schedule, False, start + 60 * minutes)
        jobs += [job] if job else []
    assert (len(jobs), schedule.skipped) == (1, ())


def test_going_back_to_the_date_keeps_the_record_of_the_ticks_that_it_has_passed():
    schedule = schedules.declare(None, Recurrence(id="s", job=new_job(), cron="* * * * *"), 0)
    ahead, _ = schedules.tick(schedule, False, 6000)
    back = schedules.return_to(ahead, 150)
    assert back.next_tick == 180
    assert [(run.first, run.last, run.count) for run in back.skipped] == [(60, 120, 2)]
    assert schedules.return_to(back, 150) == back
