"""What an app's callers see of a broker whose store is slow."""

import asyncio

import pytest

from harness import PATIENCE, aeventually
from harness.stalls import Stall
from wakeline_broker.shell import intake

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
    await aeventually(lambda: not held(intake.Cargo.JOBS), timeout=PATIENCE / 3)
    stall.end()
    await app.aenqueue("stayed", LARGE)
    assert [job.name async for job in app.admin.jobs()] == ["stayed", "left"]
