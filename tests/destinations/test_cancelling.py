"""Whatever runs until it is cancelled stops at the first cancel, whenever that comes."""

import asyncio
import time

import pytest

from harness import PATIENCE
from wakeline import App
from wakeline.outbox import MemoryPublisher
from wakeline.outbox.forwarder import Forwarder
from wakeline.outbox.rabbitmq import RabbitMQConsumer


def forward(address):
    return Forwarder(App(address), "out", MemoryPublisher()).run()


def tail(address):
    return anext(App(address).atail())


def consume(address):
    return anext(aiter(RabbitMQConsumer(f"amqp://{address}/", "topic", "group")))


@pytest.mark.parametrize("run", [forward, tail, consume])
async def test_a_cancel_at_any_step_of_a_failing_connection_is_obeyed(run, vacant_address):
    for steps in range(25):
        task = asyncio.ensure_future(run(vacant_address))
        for _ in range(steps):
            time.sleep(0.001)  # So that gRPC's threads keep up with the loop.
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE)
        assert task.cancelled(), steps
