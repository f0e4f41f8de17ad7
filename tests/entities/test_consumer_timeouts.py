"""A consumer holds a handler to its timeout, as a worker does."""

import asyncio
import threading
import uuid
from dataclasses import dataclass, replace

import pytest

from harness import PATIENCE, aeventually, eventually
from wakeline import App, Retry, StopReason, current_job
from wakeline.entities import Entities
from wakeline.outbox import MemoryOutbox, MemoryPublisher

TWICE = Retry(attempts=2, backoff=0.001)


@dataclass
class Price:
    id: str


@pytest.fixture
def entities():
    return Entities(App(), outbox=MemoryOutbox())


@pytest.fixture
def prices(entities):
    return entities.register(Price, "price", publisher=MemoryPublisher())


async def consumer_of(prices, *ids):
    changes = (prices.envelope("update", Price(id)) for id in ids)
    await prices.publisher.publish([replace(each, id=uuid.uuid4().hex) for each in changes])
    return prices.publisher.consumer("price")


@pytest.mark.parametrize("kind", ["async", "absorbing", "returned", "blocking"])
async def test_a_handler_that_overruns_is_stopped_and_retried(entities, prices, kind):
    stopped = []

    async def hang(change):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            stopped.append(current_job().stop_reason)
            if kind != "absorbing":
                raise

    def poll(change):
        stopped.append(eventually(lambda: current_job().stop_reason, interval=0.001))

    handler = {"returned": lambda change: hang(change), "blocking": poll}.get(kind, hang)
    prices.handler(retry=TWICE, timeout=0.3)(handler)
    async with asyncio.timeout(PATIENCE):
        with pytest.raises(TimeoutError, match=r"timeout of 0\.3 s"):
            await entities.consume(await consumer_of(prices, "a"))
    await aeventually(lambda: stopped == [StopReason.TIMEOUT] * 2)


async def test_a_stuck_thread_is_overlapped_only_by_other_entities(entities, prices, running):
    release, seen, failed = threading.Event(), [], []

    @prices.handler(retry=TWICE, timeout=0.3)
    def handle(change):
        seen.append(change.id)
        if change.id == "stuck":
            release.wait(PATIENCE)

    consumer = await consumer_of(prices, "stuck", "stuck", "other")
    async with running(entities.consume(consumer, on_failure=lambda e, _: failed.append(e.key))):
        await aeventually(lambda: "other" in seen)
        release.set()
        assert (seen, failed) == (["stuck", "other"], ["price/stuck"] * 2)
        await consumer_of(prices, "stuck")
        await aeventually(lambda: len(seen) == 3)
