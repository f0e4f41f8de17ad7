"""What the forwarder waits out, and what ends it."""

import asyncio
import time

import grpc
import pytest

from harness import aeventually
from wakeline import AccessDenied
from wakeline.outbox import MemoryPublisher
from wakeline.outbox.forwarder import Forwarder
from wakeline_broker.rpc.observers import ObserverService


@pytest.fixture
def app(faults, start_quick_broker, make_app):
    return make_app(start_quick_broker().address)


@pytest.fixture
async def forward():
    """Starts forwarding one job's transition, and gives the task."""
    tasks = []

    def start(app, publisher):
        app.enqueue("job")
        tasks.append(asyncio.create_task(Forwarder(app, "out", publisher, from_start=True).run()))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
        await asyncio.wait([task])


@pytest.fixture
def faults(monkeypatch):
    """The codes with which the broker ends its next streams."""
    observe, codes = ObserverService.Observe, []

    async def failing(self, requests):
        if codes:
            await anext(requests)  # Or the forwarder's write may fail first, as INTERNAL.
            await self.context.abort(codes.pop(), "planted")
        await observe(self, requests)

    monkeypatch.setattr(ObserverService, "Observe", failing)
    return codes


async def test_a_forwarder_that_stalls_past_its_lease_subscribes_again(
    start_broker, sqlite_url, make_app, forward
):
    """Its next write meets the ended stream, which gRPC's asyncio client reports as INTERNAL."""
    app = make_app(start_broker(sqlite_url).address)

    class Stalling(MemoryPublisher):
        async def publish(self, envelopes):
            if not self.published:
                # Between this batch and its acknowledgement.
                asyncio.get_running_loop().call_soon(time.sleep, 2)
            return await super().publish(envelopes)

    running = forward(app, publisher := Stalling())
    await aeventually(lambda: publisher.published)
    app.enqueue("next")
    await aeventually(lambda: len({each.id for each in publisher.published}) > 1 or running.done())
    assert not running.done(), running.exception()


@pytest.mark.parametrize("code", ["INTERNAL", "UNKNOWN", "RESOURCE_EXHAUSTED"])
async def test_a_fault_that_may_pass_is_waited_out_and_logged_once(
    app, forward, faults, caplog, code
):
    faults += [grpc.StatusCode[code]] * 3
    running = forward(app, publisher := MemoryPublisher())
    await aeventually(lambda: publisher.published or running.done())
    assert not running.done(), running.exception()
    assert caplog.text.count("planted") == 1


async def test_a_refusal_ends_it(app, forward, faults):
    faults.append(grpc.StatusCode.PERMISSION_DENIED)
    with pytest.raises(AccessDenied, match="planted"):
        await forward(app, MemoryPublisher())


async def test_a_publisher_whose_own_client_cancels_it_is_tried_again(app, forward):
    cancels = [asyncio.CancelledError()]

    class Cancelled(MemoryPublisher):
        async def publish(self, envelopes):
            if cancels:
                raise cancels.pop()
            return await super().publish(envelopes)

    forward(app, publisher := Cancelled())
    await aeventually(lambda: publisher.published)
