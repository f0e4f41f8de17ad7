"""Rules of a worker that the harness keeps, under conditions that only it can set up at will."""

import asyncio
import contextlib
import sqlite3
import time
from contextvars import ContextVar

import aiosqlite
import pytest

from harness import eventually
from wakeline import (
    Abort,
    App,
    Retry,
    Snooze,
    State,
    StopReason,
    TransactionError,
    WakelineError,
    current_job,
)
from wakeline.outbox import MemoryOutbox
from wakeline_broker.testing import Harness, HarnessError

TENANT = ContextVar("tenant", default="nobody")


def test_a_handler_sees_no_variable_of_the_request_that_enqueued_it(wakeline, app):
    @app.job("who")
    def who() -> str:
        return TENANT.get()

    wakeline(app)
    token = TENANT.set("acme")
    assert who.enqueue().result() == "nobody"
    TENANT.reset(token)


def test_a_handler_may_wait_for_a_job_and_its_parent_at_once(wakeline, app):
    @app.job("leaf")
    async def leaf() -> int:
        await asyncio.sleep(0)
        return 1

    @app.job("total", retry=Retry(attempts=1))
    async def total() -> int:
        parent = await leaf.aenqueue()
        child = await leaf.using(after=[parent]).aenqueue()
        return sum(await asyncio.gather(parent.aresult(), child.aresult()))

    wakeline(app)
    assert total.enqueue().result() == 2


async def test_a_plain_with_is_refused_where_a_lifespan_would_outlast_it(app):
    app.lifespan(contextlib.nullcontext)
    with pytest.raises(HarnessError, match="async with"), Harness(app):
        pass


@pytest.mark.parametrize("blocks", [False, True])
def test_an_observer_that_ignores_its_timeout_has_failed(wakeline, app, blocks):
    @app.observer("deaf", timeout=0.001, retry=Retry(attempts=1))
    async def deaf(transition) -> None:
        if blocks:
            time.sleep(0.002)
            return
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    jobs = wakeline(app)
    app.enqueue("anything")
    jobs.drain()
    [dead] = app.admin.dead_deliveries("deaf")
    assert dead.failure.type == "Timeout"
    assert dead.failure.message == "still running after its timeout of 0.001 s"


def test_what_an_app_declares_after_the_start_counts_too(wakeline, app):
    jobs, seen = wakeline(app), []

    @app.job("tick")
    def tick() -> None:
        return

    @app.observer("late", states=[State.SUCCEEDED])
    def late(transition) -> None:
        seen.append(transition.name)

    app.schedule("minutely", "* * * * *", tick.call())
    jobs.advance(60)
    assert seen == ["tick"]


@pytest.mark.parametrize(
    ("reason", "saved"),
    [
        (StopReason.TIMEOUT, [42]),
        (StopReason.LOST_LEASE, []),
        (StopReason.CANCEL, [42]),
        (StopReason.SHUTDOWN, [42]),
    ],
)
def test_a_thread_saves_a_checkpoint_only_while_it_holds_its_lease(wakeline, app, reason, saved):
    @app.job("save")
    def save() -> None:
        if current_job().stop_reason:
            current_job().save_checkpoint(42)

    attempt = wakeline(app).run(save.call(), stop_reason=reason)
    assert attempt.checkpoints == saved
    assert ("no longer holds its lease" in str(attempt.error)) == (not saved)


@pytest.mark.parametrize(("answer", "outcome"), [(Abort("no"), "aborted"), (Snooze(9), "snoozed")])
def test_an_async_handler_has_the_last_word_at_its_timeout(wakeline, app, answer, outcome):
    @app.job("slow", timeout=0.001)
    async def slow() -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await current_job().asave_checkpoint(42)
            raise answer from None

    attempt = wakeline(app).run(slow.call())
    assert (attempt.outcome, attempt.checkpoints) == (outcome, [42])


async def test_a_transaction_of_the_wrong_kind_is_refused_without_an_outbox_too(wakeline, app):
    jobs = wakeline(app)
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as blocking,
        pytest.raises(TransactionError, match="call enqueue instead"),
    ):
        await app.aenqueue("job", transaction=blocking)
    async with aiosqlite.connect(":memory:") as awaited:
        with pytest.raises(TransactionError, match="await aenqueue instead"):
            app.enqueue("job", transaction=awaited)
        assert jobs.enqueued() == []
        await app.aenqueue("job", transaction=awaited)
        await awaited.commit()
    assert len(jobs.enqueued()) == 1


async def test_an_apps_own_outbox_may_take_any_kind_of_transaction(wakeline):
    app = App(outbox=MemoryOutbox())
    jobs = wakeline(app)
    with contextlib.closing(sqlite3.connect(":memory:")) as blocking:
        await app.aenqueue("job", transaction=blocking)
    assert len(jobs.enqueued()) == 1


@pytest.mark.parametrize("reason", StopReason)
def test_every_reason_but_a_shutdown_cancels_an_async_handler(wakeline, app, reason):
    @app.job("graceful")
    async def graceful() -> None:
        await asyncio.sleep(0)
        await current_job().asave_checkpoint(42)

    attempt = wakeline(app).run(graceful.call(), stop_reason=reason)
    assert attempt.checkpoints == ([42] if reason is StopReason.SHUTDOWN else [])


@pytest.mark.parametrize(("executor", "state"), [("thread", "succeeded"), ("process", "cancelled")])
def test_a_cancel_kills_a_process_but_not_a_thread(wakeline, app, executor, state):
    @app.job("oblivious", executor=executor)
    def oblivious() -> None:
        app.handle(current_job().id).cancel()

    jobs, handle = wakeline(app), oblivious.enqueue()
    jobs.drain()
    assert handle.status().state == state


def test_an_async_handler_that_never_awaits_is_told_of_its_timeout(wakeline, app):
    @app.job("busy", timeout=0.001)
    async def busy() -> None:
        eventually(lambda: current_job().stop_reason)

    attempt = wakeline(app).run(busy.call())
    assert (attempt.outcome, attempt.error) == ("timed_out", None)


def test_an_attempt_that_has_ended_saves_no_checkpoint(wakeline, app):
    leftover = []

    @app.job("leak")
    def leak() -> None:
        leftover.append(current_job())

    wakeline(app)
    leak.enqueue().result()
    with pytest.raises(WakelineError, match="no longer holds its lease"):
        leftover[0].save_checkpoint(42)
