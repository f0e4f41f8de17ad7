"""Counts the wake-ups and messages that running a job, or having none, costs a worker."""

import asyncio
import contextlib
import threading
from functools import partial

import pytest

from harness import PATIENCE, eventually
from wakeline import App, JobFailed, Retry
from wakeline.v1.worker_pb2 import OUTCOME_KIND_SUCCEEDED, Lease
from wakeline.worker.context import StopReason
from wakeline.worker.running import gathering, pipe
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.runner import Runner
from wakeline.worker.running.threads import ThreadPool
from wakeline_broker.rpc import streams


async def test_a_def_within_sync_scopes_runs_without_a_turn_of_the_loop():
    app, events, outcomes, pool = App(), [], [], ThreadPool()

    @app.scope
    @contextlib.contextmanager
    def outer():
        events.append("outer")
        yield

    @app.scope
    class Inner:
        def __enter__(self):
            events.append("inner")

        def __exit__(self, *error):
            events.append("left")

    app.job("job")(lambda: events.append("job"))
    runner = Runner(app.registry, pool, print, lambda _, outcome: outcomes.append(outcome))
    runner.start([Attempt(Lease(name="job"), None)])
    assert eventually(lambda: outcomes)[0].kind == OUTCOME_KIND_SUCCEEDED  # It blocks the loop.
    assert events == ["outer", "inner", "job", "left"]
    pool.close()


async def test_quick_jobs_in_children_are_reported_together(monkeypatch):
    monkeypatch.setattr(gathering, "_QUICK_SECONDS", PATIENCE)
    gather, reported = gathering.Gathering(), []
    gather.expect("abc")
    for child in "ab":
        gather.end(child, partial(reported.append, child))
    assert not reported
    gather.end("c", partial(reported.append, "c"))
    assert reported == ["a", "b", "c"]


async def test_a_quick_job_does_not_wait_for_a_slow_one_that_came_with_it():
    gather, reported = gathering.Gathering(), asyncio.Event()
    gather.expect(["quick", "slow"])
    gather.end("quick", reported.set)
    async with asyncio.timeout(PATIENCE):
        await reported.wait()


def test_a_childs_messages_are_found_however_the_bytes_are_cut():
    messages = [pipe.RunAttempt(b"lease", b""), pipe.Stop("t", StopReason.CANCEL), pipe.Leave()]
    data = b"".join(map(pipe.framed, messages))
    for size in range(1, len(data) + 1):
        frames, starts = pipe.Frames(), range(0, len(data), size)
        assert [each for at in starts for each in frames.feed(data[at : at + size])] == messages


def test_quiet_streams_that_began_at_any_time_share_a_few_wake_ups(monkeypatch):
    wakes = set()
    for began in range(1_000):
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "get_running_loop", lambda: Clock(began / 200))  # noqa: B023
            seconds = streams._quiet_seconds()
        assert 4 < seconds <= 5
        wakes.add(round(began / 200 + seconds, 3))
    assert len(wakes) == 10


class Clock:
    def __init__(self, now):
        self.time = lambda: now


def test_an_idle_worker_sleeps_until_a_timeout_begins_or_it_is_stopped(
    make_app, start_broker, sqlite_url, start_worker
):
    app, sleeps = make_app(start_broker(sqlite_url, lease=30).address), []

    class Bell(threading.Event):
        def wait(self, seconds):
            sleeps.append(seconds)
            return super().wait()  # So only a ring ends it.

    @app.job("slow", timeout=0.05, retry=Retry(attempts=1))
    async def slow():
        await asyncio.Event().wait()

    worker = start_worker(app).wait_until_ready()
    worker.worker._lifecycle._dispatcher.bell = Bell()
    eventually(lambda: sleeps)
    with pytest.raises(JobFailed, match="timeout"):
        slow.enqueue().result(PATIENCE)
    eventually(lambda: len(sleeps) == 2)
    worker.stop()
