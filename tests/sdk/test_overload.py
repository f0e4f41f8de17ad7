"""What an app's callers see of a broker whose store is slow."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, aeventually, eventually
from harness.stalls import Stall
from harness.typescript import needs_typescript, start_script
from wakeline import BrokerUnavailable
from wakeline.transport import backoff, connection
from wakeline_broker.shell.writing import intake

LARGE = {"text": "x" * 2_000_000}


@pytest.fixture
def broker(start_quick_broker):
    return start_quick_broker(lease=120)


@pytest.fixture
def stall(broker):
    """Holds up every large write."""
    with Stall(broker, "enqueue", lambda jobs, _: len(jobs[0].payload) > 1_000_000) as stall:
        yield stall


async def test_a_small_call_passes_the_large_ones_of_its_own_app(broker, stall, make_app):
    app = make_app(broker.address)
    large = asyncio.gather(*(app.aenqueue("large", LARGE) for _ in range(4)))
    await aeventually(lambda: stall.calls)
    async with asyncio.timeout(PATIENCE / 3):
        await app.aenqueue("small")
    stall.end()
    assert len(await large) == 4


async def test_a_small_call_does_not_pass_a_large_one_with_its_key(broker, stall, make_app):
    app = make_app(broker.address)
    both = asyncio.gather(app.aenqueue("1", LARGE, key="k"), app.aenqueue("2", key="k"))
    await aeventually(lambda: stall.calls)
    third = asyncio.create_task(app.aenqueue("3", key="k"))
    await asyncio.sleep(0)
    await app.aenqueue("other", key="other")
    stall.end()
    await asyncio.gather(both, third)
    assert [job.name async for job in app.admin.jobs()] == ["3", "2", "1", "other"]


async def test_a_request_ends_when_its_callers_leave(broker, stall, make_app):
    app, held = make_app(broker.address), broker.server.broker.runtime.intake.held
    calls = [asyncio.create_task(app.aenqueue("left", LARGE)) for _ in range(3)]
    await aeventually(lambda: stall.calls)
    for call in calls:
        call.cancel()
    await aeventually(lambda: not held(intake.RequestKind.JOBS), timeout=PATIENCE / 3)
    stall.end()
    await app.aenqueue("stayed", LARGE)
    assert [job.name async for job in app.admin.jobs()] == ["stayed", "left"]


@pytest.fixture
def turned_away(broker, stall, make_app, monkeypatch):
    """Fills the broker with large jobs, and counts the requests that it then turns away."""
    monkeypatch.setattr(intake, "_LONGEST_WAIT", 0.05)
    state = broker.server.broker.runtime.intake
    with ThreadPoolExecutor(2) as threads:
        for _ in range(2):
            threads.submit(make_app(broker.address).enqueue, "first", LARGE)
        eventually(lambda: state.held(intake.RequestKind.JOBS) > 4_000_000)
        yield lambda: state.turned_away[intake.RequestKind.JOBS]
        stall.end()


async def test_a_call_waits_out_an_overload_that_outlasts_its_patience(
    broker, stall, turned_away, make_app, vacant_address, monkeypatch
):
    monkeypatch.setattr(backoff, "OVERLOAD_PATIENCES", PATIENCE / 0.01)
    app = make_app(f"{broker.address},{vacant_address}", patience=0.01)
    call = asyncio.create_task(app.aenqueue("late", LARGE))
    await aeventually(lambda: call.done() or turned_away() >= 5)
    stall.end()
    assert not (await call).duplicate


def test_a_call_that_gives_up_says_that_the_broker_is_overloaded(broker, turned_away, make_app):
    with pytest.raises(BrokerUnavailable, match="is unavailable: it is overloaded, as jobs arrive"):
        make_app(broker.address, patience=0.01).enqueue("late", LARGE)


def test_a_call_that_runs_out_of_time_does_not_advise_starting_a_broker(
    broker, stall, make_app, monkeypatch
):
    monkeypatch.setitem(connection.Connection.rpc.__kwdefaults__, "timeout", 0.5)
    with pytest.raises(BrokerUnavailable, match="did not answer in time"):
        make_app(broker.address, patience=0).enqueue("slow", LARGE)


@needs_typescript
def test_typescript_waits_out_an_overload_that_outlasts_its_patience(
    broker, stall, turned_away, processes
):
    script = """
        const client = new Client({ patienceMs: 1000 });
        await client.enqueue(defineJob("late"), { text: "x".repeat(2_000_000) });
        await client.close();
    """
    node = start_script(processes, script, url=broker.address)
    eventually(turned_away)
    patience_ends = time.monotonic() + 1.5
    eventually(lambda: time.monotonic() > patience_ends)
    so_far = turned_away()
    eventually(lambda: not node.running or turned_away() > so_far + 1)
    stall.end()
    assert node.wait() == 0
