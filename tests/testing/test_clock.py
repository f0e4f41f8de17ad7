from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from wakeline import Rate, Refused, ResultTimeout, Retry, State, current_job
from wakeline_broker.testing import HarnessError

START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def note(app):
    @app.job("note")
    def note() -> datetime | None:
        return current_job().tick

    return note


def seconds(attempts):
    return [(attempt.time - START).total_seconds() for attempt in attempts]


def test_a_delayed_job_runs_at_its_time_and_no_sooner(wakeline, app, note):
    jobs = wakeline(app, now=START)
    note.using(delay=60).enqueue()
    note.using(at=START + timedelta(hours=1)).enqueue()
    assert jobs.drain() == jobs.advance(59.999) == []
    assert seconds(jobs.advance(START + timedelta(hours=1))) == [60, 3600]
    assert jobs.now == START + timedelta(hours=1)
    with pytest.raises(HarnessError, match="cannot go back"):
        jobs.advance(START)
    with pytest.raises(Refused, match="time zone"):
        jobs.advance(datetime.fromisoformat("2031-01-01"))


def test_a_wait_moves_the_clock_as_far_as_the_job_or_its_timeout(wakeline, app, note):
    jobs = wakeline(app, now=START)
    handle = note.using(delay=600).enqueue()
    with pytest.raises(ResultTimeout, match=r"after 500 s.*not_due"):
        handle.result(timeout=500)
    assert jobs.now == START + timedelta(seconds=500)
    handle.result(timeout=500)
    assert jobs.now == START + timedelta(seconds=600)


def test_retries_back_off(wakeline, app):
    @app.job("fail", retry=Retry(attempts=4, backoff=100))
    def fail() -> None:
        raise OSError

    jobs = wakeline(app, now=START)
    handle = fail.enqueue()
    gaps = [b - a for a, b in pairwise(seconds(jobs.advance(timedelta(days=1))))]
    assert all(0.75 * most <= gap <= most for gap, most in zip(gaps, (100, 200, 400), strict=True))
    assert handle.status().state is State.DEAD_LETTERED


@pytest.mark.parametrize("rate", [Rate(1, per=60), Rate(30, per=1), Rate(7, per=0.1)])
def test_a_rate_limit_spaces_the_starts(wakeline, app, note, rate):
    app.queue("default", rate=rate)
    jobs = wakeline(app, now=START)
    app.enqueue_many([note.call()] * 12)
    starts = seconds(jobs.advance(3600))
    assert len(starts) == 12
    assert starts[-1] - starts[-6] == pytest.approx(5 * rate.per / rate.count, abs=1e-4)


@pytest.mark.drill
def test_a_year_of_daily_ticks_keeps_every_result(wakeline, app, note):
    app.schedule("nightly", "30 2 * * *", note.call(), timezone="Europe/Berlin")
    jobs = wakeline(app, now=START)
    attempts = jobs.advance(timedelta(days=365))
    assert len({attempt.time.date() for attempt in attempts}) == len(attempts) == 365
    assert all(attempt.result() == attempt.time for attempt in attempts)
    assert note.handle(attempts[0].job_id).result() == START + timedelta(hours=1, minutes=30)
    assert len(jobs.transitions()) == 3 * 365


def test_ticks_that_nothing_handles_count_towards_the_limit(wakeline, app):
    app.schedule("foreign", every=1, call=app.call("foreign"))
    jobs = wakeline(app, limit=10)
    jobs.advance(5)
    assert len(jobs.enqueued()) == 5
    with pytest.raises(HarnessError, match="the clock stopped"):
        jobs.advance(timedelta(days=365))


def test_an_observer_is_retried_and_its_dead_delivery_can_be_replayed(wakeline, app, note):
    seen, broken = [], [True]

    @app.observer("watch", states=[State.SUCCEEDED], retry=Retry(attempts=2, backoff=100))
    def watch(transition) -> None:
        seen.append(transition.job_id)
        if broken and transition.job_id == first.id:
            raise OSError("down")

    jobs = wakeline(app)
    first, second = note.enqueue(), note.enqueue()
    jobs.advance(70)
    assert seen == [first.id]
    jobs.advance(30)
    assert seen == [first.id, first.id, second.id]
    assert [dead.failure.message for dead in app.admin.dead_deliveries("watch")] == ["down"]
    broken.clear()
    app.admin.replay("watch")
    jobs.drain()
    assert (seen[3:], list(app.admin.dead_deliveries("watch"))) == ([first.id], [])


def test_an_observer_that_feeds_itself_ends_in_an_error(wakeline, app):
    @app.observer("echo")
    async def echo(transition) -> None:
        await app.aenqueue("foreign")

    jobs = wakeline(app, limit=5)
    app.enqueue("foreign")
    with pytest.raises(HarnessError, match="observer 'echo'"):
        jobs.drain()


def test_raise_errors_raises_an_observers_exception(wakeline, app, note):
    app.observer("broken")(lambda transition: 1 / 0)
    jobs = wakeline(app, raise_errors=True)
    note.enqueue()
    with pytest.raises(ZeroDivisionError):
        jobs.drain()


def test_an_observer_sees_every_tick_of_a_long_advance(wakeline, app, note):
    seen = []
    app.observer("watch", states=[State.SUCCEEDED])(lambda transition: seen.append(transition))
    app.schedule("hourly", every=3600, call=note.call())
    jobs = wakeline(app, now=START)
    jobs.advance(timedelta(days=2))
    assert seconds(seen) == [3600 * hour for hour in range(1, 49)]


def test_a_failed_delivery_is_retried_with_backoff(wakeline, app):
    @app.observer("failing", retry=Retry(attempts=3, backoff=100))
    def failing(transition) -> None:
        times.append(jobs.now)
        raise OSError

    jobs, times = wakeline(app), []
    app.enqueue("anything")
    jobs.advance(3600)
    first, second = ((b - a).total_seconds() for a, b in pairwise(times))
    assert 75 <= first <= 100
    assert 150 <= second <= 200
