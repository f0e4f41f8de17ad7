"""The rules of `record`, `sleep` and `receive`, run by the worker's own dispatcher."""

import asyncio
import contextlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from harness import eventually
from wakeline import (
    Abort,
    App,
    JobFailed,
    RecordFailed,
    Refused,
    Retry,
    SignalTimeout,
    Snooze,
    State,
    StopReason,
    Suspended,
    current_job,
)
from wakeline_broker.contract import JournalLimits
from wakeline_broker.core import journals
from wakeline_broker.testing import Harness, HarnessError

DAYS = timedelta(days=3)


@dataclass
class Verdict:
    by: str
    at: datetime | None = None


@pytest.fixture
def jobs(app, wakeline):
    return wakeline(app)


def outcomes(jobs):
    return [attempt.outcome for attempt in jobs.attempts]


def raising(error):
    def function():
        raise error

    return function


def test_a_test_skips_three_days_sends_a_signal_and_crashes_after_an_entry(app, jobs):
    ran = []

    @app.job("publish")
    async def publish() -> str:
        job = current_job()
        await job.arecord("split", ran.append, "split")
        await job.asleep("embargo", DAYS)
        return (await job.areceive("approved", Verdict)).by

    handle = publish.enqueue()
    jobs.crash_after("split")
    jobs.advance(DAYS - timedelta(seconds=1))
    assert handle.status().waiting_for == "sleep"
    jobs.advance(1)
    assert handle.status().waiting_for == "signal"
    handle.send_signal("approved", Verdict("ana"))

    assert handle.result() == "ana"
    assert ran == ["split"]
    assert outcomes(jobs) == ["crashed", "suspended", "suspended", "succeeded"]


def test_a_crash_after_every_entry_runs_nothing_twice(app, jobs):
    ran = []

    @app.job("steps")
    def steps() -> None:
        for number in range(3):
            current_job().record(f"step-{number}", ran.append, number)
        current_job().sleep("rest", 60)

    jobs.crash_after()
    steps.enqueue().result()

    assert ran == [0, 1, 2]
    assert outcomes(jobs) == ["crashed"] * 3 + ["suspended", "crashed", "succeeded"]


def test_a_crash_that_never_happens_fails_the_test(app):
    with pytest.raises(HarnessError, match="'tpyo'"), Harness(app) as jobs:
        jobs.crash_after("tpyo")


def test_run_takes_emits_and_explains_a_journal_call(app, jobs):
    @app.job("talk")
    def talk(rest: bool) -> None:
        current_job().emit({"n": 1})
        if rest:
            current_job().sleep("rest", 1)

    assert jobs.run(talk.call(False)).emitted == [{"n": 1}]
    with pytest.raises(HarnessError, match="enqueue it"):
        jobs.run(talk.call(True))


@pytest.mark.parametrize("codec", [{}, {"serializer": "msgpack", "compressor": "gzip"}])
def test_the_first_run_and_a_replay_get_the_value_that_the_annotation_rebuilds(app, jobs, codec):
    seen, verdict = [], Verdict("ana", datetime(2030, 1, 1, tzinfo=UTC))

    def typed() -> "list[Verdict]":
        return [verdict]

    @app.job("values", **codec)
    def values() -> None:
        job = current_job()
        seen.append((job.record("typed", typed), job.record("plain", lambda: (1, 2))))
        job.sleep("rest", 60)

    values.enqueue().result()

    assert seen == [([verdict], [1, 2])] * 2
    assert seen[0][0][0] is not verdict


def test_calls_are_found_by_name_after_the_code_has_changed(app, jobs):
    names, ran = ["a", "b", "c"], []

    @app.job("changing")
    def changing() -> list[str]:
        job = current_job()
        values = [job.record(name, lambda n: ran.append(n) or n, name) for name in names]
        job.sleep("rest", 60)
        return values

    handle = changing.enqueue()
    jobs.drain()
    names[:] = ["c", "new", "a"]

    assert handle.result() == ["c", "new", "a"]
    assert ran == ["a", "b", "c", "new"]


def test_a_handler_cannot_catch_an_ordinary_failure_of_a_recorded_function(app, jobs):
    errors, after = [OSError("hiccup")], []

    def flaky() -> int:
        if errors:
            raise errors.pop()
        return 7

    @app.job("swallows")
    def swallows() -> int:
        job = current_job()
        try:
            return job.record("flaky", flaky)
        except Exception:
            after.append("caught")
        except BaseException:
            job.emit("dropped")
            with contextlib.suppress(BaseException):
                job.record("cleanup", after.append, "cleaned")
        return -1

    handle = swallows.enqueue()

    assert handle.result() == 7
    assert outcomes(jobs) == ["failed", "succeeded"]
    assert str(jobs.attempts[0].error) == "hiccup"
    assert after == [] == list(handle.stream())


@pytest.mark.parametrize(("error", "tries"), [(Abort("no"), 1), (OSError("no"), 2)])
def test_a_final_failure_is_raised_in_every_replay_so_a_handler_can_undo(app, jobs, error, tries):
    caught, ran = [], []

    def charge() -> None:
        ran.append(1)
        raise error

    @app.job("saga", retry=Retry(attempts=2))
    def saga() -> str:
        job = current_job()
        try:
            job.record("charge", charge)
        except RecordFailed as failed:
            caught.append((failed.name, failed.failure.type))
        job.sleep("rest", 60)
        return "undone"

    assert saga.enqueue().result() == "undone"
    assert caught == [("charge", type(error).__name__)] * 2
    assert len(ran) == tries


@pytest.mark.parametrize("how", ["plain", "cause", "context", "group"])
def test_an_uncaught_recorded_failure_dead_letters_and_a_requeue_forgets_it(app, jobs, how):
    ran, errors = [], [Abort("not yet")]

    def second() -> None:
        if errors:
            raise errors.pop()

    @app.job("fails")
    def fails() -> None:
        job = current_job()
        job.record("first", ran.append, 1)
        try:
            job.record("second", second)
        except RecordFailed as error:
            if how == "plain":
                raise
            if how == "context":
                raise ValueError from None
            kept = error
        else:
            return
        raise ExceptionGroup("all", [kept]) if how == "group" else ValueError() from kept

    handle = fails.enqueue()
    jobs.drain()
    assert (outcomes(jobs), handle.status().state) == (["aborted"], State.DEAD_LETTERED)
    app.admin.requeue([handle.id])
    handle.result()

    assert ran == [1]


def test_a_failing_undo_is_retried_and_a_requeue_after_it_starts_over(app, jobs):
    ran, errors = [], [OSError("undo"), Abort("declined")]

    def step(name: str) -> None:
        if errors:
            raise errors.pop()
        ran.append(name)

    @app.job("saga")
    def saga() -> None:
        job = current_job()
        job.record("reserve", ran.append, "reserve")
        try:
            job.record("charge", step, "charge")
        except RecordFailed:
            job.record("release", step, "release")
            raise

    handle = saga.enqueue()
    with pytest.raises(JobFailed):
        handle.result()
    assert outcomes(jobs) == ["failed", "aborted"]
    app.admin.requeue([handle.id])
    handle.result()

    assert ran == ["reserve", "release", "reserve", "charge"]


def test_a_snooze_in_a_recorded_function_snoozes_even_in_the_last_attempt(app, jobs):
    @app.job("limited", retry=Retry(attempts=1))
    def limited() -> None:
        if current_job().attempt == 1:
            current_job().record("call", raising(Snooze(30)))

    limited.enqueue().result()

    assert outcomes(jobs) == ["snoozed", "succeeded"]


def test_a_new_entry_ends_the_last_attempt(app, jobs):
    seen = []

    @app.job("long", retry=Retry(attempts=2))
    def long() -> None:
        job = current_job()
        if job.attempt == 1:
            raise OSError
        seen.append(job.is_last_attempt)
        job.record("progress", int)
        seen.append(job.is_last_attempt)

    long.enqueue().result()

    assert seen == [True, False]


def test_a_sibling_of_a_failed_call_is_recorded_before_the_retry(app, jobs):
    ran = []

    async def slow() -> None:
        await asyncio.sleep(0.02)
        ran.append("slow")

    async def quick() -> None:
        if current_job().attempt == 1:
            raise OSError

    @app.job("both")
    async def both() -> None:
        job = current_job()
        await asyncio.gather(job.arecord("slow", slow), job.arecord("quick", quick))

    both.enqueue().result()

    assert ran == ["slow"]


async def nothing() -> None: ...


MISTAKES = {
    "used twice": lambda job: [job.record("a", int), job.sleep("a", 0)],
    "inside the recorded function 'a'": lambda job: job.record("a", job.sleep, "b", 0),
    "await job.arecord": lambda job: job.record("a", nothing),
    "expected a function": lambda job: job.record("a", 3),
    "not empty": lambda job: job.sleep("", 0),
    "from 0 s to 100 years": lambda job: job.sleep("a", -1),
    "the result of record('a') has 2,097,154 bytes": lambda job: job.record(
        "a", "x".__mul__, 2**21
    ),
    "the result of record('a') cannot be stored": lambda job: job.record("a", object),
    "the item has 2,097,154 bytes": lambda job: job.emit("x" * 2**21),
}


def test_each_mistake_gets_an_error_that_says_what_to_do(app, jobs):
    @app.job("mistaken", retry=Retry(attempts=1))
    def mistaken(which: str) -> None:
        MISTAKES[which](current_job())

    for expected in MISTAKES:
        with pytest.raises(JobFailed) as failed:
            mistaken.enqueue(expected).result()
        assert expected in str(failed.value)


def test_a_blocking_call_on_the_loop_and_two_receives_at_once_are_refused(app, jobs):
    @app.job("mistaken")
    async def mistaken() -> None:
        job = current_job()
        with pytest.raises(Refused, match=r"await job\.asleep"):
            job.sleep("rest", 1)
        first = asyncio.create_task(job.areceive("go"))
        await asyncio.sleep(0)
        with pytest.raises(Refused, match="twice at once"):
            await job.areceive("go")
        await first

    handle = mistaken.enqueue()
    jobs.drain()

    assert handle.status().waiting_for == "signal"


def test_an_observer_has_no_journal(app, wakeline):
    app.job("plain")(nothing)
    refusals = []

    @app.observer("watcher")
    def watcher(transition) -> None:
        with pytest.raises(Refused, match="only a job's handler") as refused:
            current_job().record("a", int)
        refusals.append(refused)

    jobs = wakeline(app)
    app.enqueue("plain")
    jobs.drain()

    assert refusals


def test_a_full_journal_dead_letters_at_once_and_keeps_its_entries(app, jobs, monkeypatch):
    ran = []

    @app.job("long")
    def long() -> None:
        for number in range(3):
            with contextlib.suppress(Exception):
                current_job().record(f"step-{number}", ran.append, number)

    with monkeypatch.context() as patch:
        patch.setattr(journals, "LIMITS", JournalLimits(entries=2))
        handle = long.enqueue()
        with pytest.raises(JobFailed, match="journal"):
            handle.result()
    app.admin.requeue([handle.id])
    handle.result()

    assert outcomes(jobs) == ["aborted", "succeeded"]
    assert ran == [0, 1, 2, 2]


def test_an_entry_that_no_longer_fits_fails_attempts_until_code_that_fits_is_back(app, jobs):
    def old() -> str:
        return "ana"

    def new() -> Verdict: ...

    versions = [
        lambda job: job.record("who", old),
        lambda job: job.record("who", new),
        lambda job: job.sleep("who", 1),
        lambda job: job.record("who", str),
    ]

    @app.job("deployed")
    def deployed() -> str:
        job = current_job()
        with contextlib.suppress(Exception):
            who = versions[job.attempt - 1](job)
        job.sleep("rest", 60)
        return who

    assert deployed.enqueue().result() == "ana"
    assert outcomes(jobs) == ["suspended", "failed", "failed", "succeeded"]
    assert "does not fit record('who'): Expected `object`" in str(jobs.attempts[1].error)
    assert "it was made by record()" in str(jobs.attempts[2].error)


def test_signals_come_in_order_and_one_of_the_wrong_type_is_set_aside(app, jobs):
    @app.job("votes")
    def votes() -> list[str]:
        names = []
        with contextlib.suppress(SignalTimeout):
            while True:
                names.append(current_job().receive("vote", Verdict, timeout=DAYS).by)
        return names

    handle = votes.enqueue()
    for value in (Verdict("ana"), 7, None, Verdict("bo")):
        handle.send_signal("vote", value)

    assert handle.result() == ["ana", "bo"]
    aside = [signal.set_aside for signal in app.admin.signals(handle.id)]
    assert [bool(each) for each in aside] == [False, True, True, False]


def test_an_uncaught_timeout_dead_letters_at_once(app, jobs):
    @app.job("waits")
    def waits() -> None:
        current_job().receive("go", timeout=DAYS)

    with pytest.raises(JobFailed, match="SignalTimeout"):
        waits.enqueue().result()
    assert outcomes(jobs) == ["suspended", "aborted"]


def test_a_suspension_holds_if_swallowed_and_is_no_failure_to_scopes_or_logs(wakeline, caplog):
    seen, cleaned = [], []

    @contextlib.contextmanager
    def scope():
        try:
            yield
        except BaseException as error:
            seen.append(type(error))
            raise

    app = App(scope=scope)

    @app.job("stubborn")
    async def stubborn() -> str:
        job = current_job()
        orphan = asyncio.create_task(job.asleep("longer", 61))
        try:
            await job.asleep("rest", 60)
            await orphan
        except BaseException:
            job.emit("dropped")
            with contextlib.suppress(Suspended):
                await job.arecord("cleanup", cleaned.append, 1)
            return "early"
        return "rested"

    wakeline(app)
    handle = stubborn.enqueue()

    assert handle.result() == "rested"
    assert seen == [Suspended, Suspended]
    assert cleaned == [] == list(handle.stream())
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("how", ["gather", "group", "threads"])
def test_a_job_suspends_only_once_every_pending_call_is_a_wait(app, jobs, how):
    ran = []

    def slow(number: int) -> None:
        threading.Event().wait(0.02)
        ran.append(number)

    async def work(job):
        for number in range(3):
            await asyncio.gather(job.arecord(f"step-{number}", slow, number))

    @app.job("gather")
    async def gather() -> None:
        await asyncio.gather(work(job := current_job()), job.areceive("go"), job.asleep("z", 60))

    @app.job("group")
    async def group() -> None:
        job = current_job()
        async with asyncio.TaskGroup() as tasks:
            for each in (job.areceive("go"), job.asleep("z", 60), work(job)):
                tasks.create_task(each)

    @app.job("threads")
    def threads() -> None:
        job, begun = current_job(), threading.Event()
        with ThreadPoolExecutor() as pool:
            waits = [
                pool.submit(lambda: begun.wait() and job.receive("go")),
                pool.submit(lambda: begun.wait() and job.sleep("z", 60)),
            ]
            job.record("step-0", lambda: begun.set() or slow(0))
            begun.set()
            for number in (1, 2):
                job.record(f"step-{number}", slow, number)
        for wait in waits:
            wait.result()

    handle = app.enqueue(how)
    jobs.drain()
    assert (outcomes(jobs), ran) == (["suspended"], [0, 1, 2])
    handle.send_signal("go", None)
    handle.result()

    assert (outcomes(jobs), ran) == (["suspended", "suspended", "succeeded"], [0, 1, 2])


def test_what_a_function_returns_after_it_was_told_to_stop_is_not_recorded(app, jobs):
    def partial_work() -> str:
        if current_job().attempt == 1:
            jobs.advance(11)
        return "half" if current_job().stop_reason else "whole"

    @app.job("timed", timeout=10)
    def timed() -> str:
        return current_job().record("work", partial_work)

    assert timed.enqueue().result() == "whole"
    assert outcomes(jobs) == ["timed_out", "succeeded"]


def test_a_lost_lease_ends_a_wait_in_another_thread(app, jobs):
    @app.job("two")
    def two() -> str:
        job = current_job()
        with ThreadPoolExecutor() as pool:
            waits = []

            def begin() -> None:
                waits.append(pool.submit(job.receive, "go", str))
                eventually(lambda: list(app.admin.journal(job.id)), interval=0.005)

            job.record("begin", begin)
            return waits[0].result() if waits else "resumed"

    jobs.crash_after("begin")

    assert two.enqueue().result() == "resumed"
    assert outcomes(jobs) == ["crashed", "succeeded"]


def test_a_hiccup_while_a_caught_failure_is_handled_is_retried(app, jobs):
    @app.job("reminds", retry=Retry(attempts=3))
    def reminds(hiccups: int) -> None:
        try:
            current_job().receive("go", timeout=0)
        except SignalTimeout:
            if len(jobs.attempts) <= hiccups:
                raising(OSError("the mail server is away"))()

    handle = reminds.enqueue(3)
    with pytest.raises(JobFailed, match="mail server"):
        handle.result()

    # The last names the timeout, so that a requeue waits anew.
    assert outcomes(jobs) == ["failed", "failed", "aborted"]


def test_a_handler_that_was_told_to_stop_starts_no_call_with_its_half_of_the_work(app, jobs):
    ran = []

    @app.job("sums")
    def sums() -> None:
        job = current_job()
        if job.attempt == 1:
            job.ask_to_stop(StopReason.SHUTDOWN)
        job.record("save", ran.append, "half" if job.stop_reason else "whole")

    sums.enqueue().result()

    assert (outcomes(jobs), ran) == (["handed_back", "succeeded"], ["whole"])


def test_functions_that_wait_for_a_thread_do_not_start_once_the_attempt_is_over(app, jobs):
    ran, over = [], threading.Event()

    def work(number: int) -> None:
        ran.append((current_job().attempt, number))
        over.wait(30)

    @app.job("many")
    async def many() -> None:
        job = current_job()
        calls = [asyncio.create_task(job.arecord(f"n{n}", work, n)) for n in range(40)]
        await asyncio.sleep(0)
        if job.attempt == 1:
            job.lose_lease()
            over.set()
        await asyncio.wait(calls)

    many.enqueue().result()

    assert {number for attempt, number in ran if attempt == 1} == set(range(32))
