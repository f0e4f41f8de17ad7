import asyncio
import contextlib
import json
import logging
import sqlite3
import uuid

import pytest

from harness import aeventually
from wakeline import App
from wakeline.outbox import (
    DestinationUnavailable,
    Envelope,
    MemoryOutbox,
    MemoryPublisher,
    Relay,
    SqlOutbox,
)
from wakeline.outbox.destinations import publisher_for
from wakeline.outbox.kafka import KafkaConsumer
from wakeline.outbox.publisher_contract import PublisherContract
from wakeline.outbox.rabbitmq import RabbitMQConsumer

RELAY = """
import asyncio, sys
from wakeline.outbox import Relay, SqlOutbox
from wakeline.outbox.destinations import publisher_for

asyncio.run(Relay(SqlOutbox(sys.argv[1]), publisher_for(sys.argv[2]), batch=20, lease=1).run())
"""


def envelope(topic, payload=b"1", **fields):
    return Envelope(topic=topic, type="t", payload=payload, id=str(uuid.uuid4()), **fields)


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def collecting(consumer):
    """Gives the envelopes by id, in the order of their first arrival."""
    received = {}

    async def collect():
        async for each in consumer:
            received.setdefault(each.id, each)
            await consumer.acknowledge(each)

    await consumer.initialise()
    try:
        async with running(collect()):
            yield received
    finally:
        await consumer.close()


class TestMemory(PublisherContract):
    @pytest.fixture
    def publisher(self):
        return MemoryPublisher()

    @pytest.fixture
    def make_consumer(self, publisher):
        return publisher.consumer


class RealServer(PublisherContract):
    @pytest.fixture
    async def publisher(self, server):
        publisher = publisher_for(server.url)
        yield publisher
        await publisher.close()

    async def test_what_can_never_be_sent_is_refused_and_blocks_nothing(
        self, publisher, make_consumer, topic
    ):
        bad = [
            envelope("no spaces!"),
            envelope(topic, bytes(self.too_large), key="k"),
            envelope(topic, headers={"Content-Type": "x"}),
            envelope(topic, headers={"long": "x" * 70_000}),
        ]
        good = envelope(topic, key="k")
        async with collecting(make_consumer(topic, "a")) as received:
            assert set(await publisher.publish([*bad, good])) == {each.id for each in bad}
            await aeventually(lambda: list(received) == [good.id])

    async def test_killing_the_forwarder_mid_stream_loses_nothing(
        self, server, make_consumer, topic, quick_broker, processes
    ):
        with contextlib.closing(App(quick_broker.address)) as app:
            ids = {h.id for h in app.enqueue_many(app.call("mail") for _ in range(600))}
        async with collecting(make_consumer(topic, "a")) as received:
            forwarder = processes.wakeline(
                *("forward", "out", "--from", "start", "--topic", topic, "--log-level", "debug"),
                url=quick_broker.address,
                env={"WAKELINE_FORWARD_TO": server.url},
            )
            await aeventually(lambda: received, interval=0.001)
            forwarder.restart()
            await aeventually(lambda: {each.key for each in received.values()} == ids)
        assert {json.loads(each.payload)["subject"] for each in received.values()} == ids
        assert "sesame" not in forwarder.output

    async def test_killing_the_relay_mid_stream_loses_nothing_and_keeps_each_keys_order(
        self, server, make_consumer, topic, sqlite_url, processes
    ):
        outbox, sent = SqlOutbox(sqlite_url), [envelope(topic, key=str(n % 5)) for n in range(400)]
        await outbox.migrate()
        with contextlib.closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as db, db:
            outbox.write(db, sent)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(outbox.close)
            received = await stack.enter_async_context(collecting(make_consumer(topic, "a")))
            relay = processes.python("-c", RELAY, sqlite_url, server.url)
            await aeventually(lambda: received, interval=0.001)
            relay.kill()
            assert await outbox.pending_count()
            relay.start()
            await aeventually(lambda: len(received) == len(sent))
        for key in "01234":
            ids = [each.id for each in received.values() if each.key == key]
            assert ids == [each.id for each in sent if each.key == key]

    async def test_killing_the_server_mid_stream_loses_nothing_and_keeps_each_keys_order(
        self, server, publisher, make_consumer, topic, caplog
    ):
        outbox, sent = MemoryOutbox(), [envelope(topic, key=str(n % 10)) for n in range(400)]
        with outbox.transaction() as transaction:
            outbox.write(transaction, sent)

        async def some_are_published():
            return await outbox.pending_count() < len(sent) - 40

        async with (
            collecting(make_consumer(topic, "a")) as received,
            running(Relay(outbox, publisher, batch=30).run()),
        ):
            await aeventually(some_are_published, interval=0)
            server.kill()
            try:
                assert await outbox.pending_count()
                await aeventually(lambda: "DestinationUnavailable" in caplog.text)
            finally:
                server.start()
            await aeventually(lambda: len(received) == len(sent), timeout=120)
        assert sorted(received.values(), key=lambda e: e.key) == sorted(sent, key=lambda e: e.key)


@pytest.mark.xdist_group("kafka")
class TestKafka(RealServer):
    too_large = 2 * 1024 * 1024

    @pytest.fixture
    def server(self, kafka):
        return kafka

    @pytest.fixture
    def make_consumer(self, kafka):
        return lambda topic, group: KafkaConsumer(kafka.address, topic, f"{topic}.{group}")

    async def test_a_publisher_creates_its_topic(self, publisher, make_consumer, topic):
        await publisher.publish([sent := envelope(topic)])
        async with collecting(make_consumer(topic, "late")) as received:
            await aeventually(lambda: received == {sent.id: sent})


@pytest.mark.xdist_group("rabbitmq")
class TestRabbitMQ(RealServer):
    too_large = 17 * 1024 * 1024

    @pytest.fixture
    def server(self, rabbitmq):
        return rabbitmq

    @pytest.fixture
    def make_consumer(self, rabbitmq):
        return lambda topic, group: RabbitMQConsumer(rabbitmq.url, topic, group)

    async def test_an_envelope_that_no_queue_takes_is_not_confirmed(self, publisher, topic):
        with pytest.raises(DestinationUnavailable, match="no queue takes"):
            await publisher.publish([envelope(topic)])

    async def test_a_wrong_password_reaches_no_log_and_no_error(self, server, topic, caplog):
        caplog.set_level(logging.DEBUG)
        url = server.url.replace(server.password, "open-sesame-0")
        with pytest.raises(DestinationUnavailable, match="ACCESS_REFUSED") as raised:
            await publisher_for(url).publish([envelope(topic)])
        assert "sesame" not in f"{raised.value!r}{caplog.text}"
