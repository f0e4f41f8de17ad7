import asyncio
import contextlib
import json
import logging
import re
import sqlite3
import uuid
from urllib.parse import urlsplit

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.producer.message_accumulator import MessageBatch

from harness import PATIENCE, aeventually
from harness.destinations import RabbitMQ
from wakeline import App
from wakeline.outbox import (
    DestinationUnavailable,
    Envelope,
    MemoryOutbox,
    MemoryPublisher,
    Relay,
    SqlOutbox,
    WrongDestination,
)
from wakeline.outbox.destinations import _kafka_security, publisher_for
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

    @pytest.fixture
    def unacceptable(self):
        return []

    @pytest.fixture
    def outage(self, publisher):
        """Memory has no outage of its own, so this one fails before it keeps anything."""

        @contextlib.asynccontextmanager
        async def failing_at(_):
            kept, publisher.published = publisher.published, None
            yield
            publisher.published = kept

        return failing_at


async def refused_at_start(url, topic):
    """The error that ends a relay with nothing to send."""
    async with closing(url) as publisher, asyncio.timeout(PATIENCE):
        with pytest.raises(WrongDestination) as raised:
            await Relay(MemoryOutbox(), {topic: publisher}).run()
    assert "sesame" not in repr(raised.value)
    return str(raised.value)


@contextlib.asynccontextmanager
async def closing(url):
    publisher = publisher_for(url)
    try:
        yield publisher
    finally:
        await publisher.close()


class RealServer(PublisherContract):
    @pytest.fixture
    async def publisher(self, server):
        async with closing(server.url) as publisher:
            yield publisher

    @pytest.fixture
    def unacceptable(self, topic):
        """Only the server can tell."""
        return [envelope(topic, bytes(2 * 1024 * 1024), key=key) for key in ("a", "b")]

    @pytest.fixture
    def outage(self, publisher, monkeypatch):
        """The client's connection is closed under it, just before the envelope is sent."""

        @contextlib.asynccontextmanager
        async def failing_at(unlucky):
            async def send(each):
                if each is unlucky:
                    await self.disconnect(publisher)
                return await type(publisher)._send(publisher, each)

            with monkeypatch.context() as patch:
                patch.setattr(publisher, "_send", send)
                yield

        return failing_at

    # Not drills, since that would start the servers a second time.
    async def test_each_way_to_log_in_publishes_and_consumes(self, server, topic):
        for number, url in enumerate(server.secure_urls.values()):
            sent = envelope(f"{topic}-{number}")
            async with (
                closing(url) as publisher,
                collecting(self.consumer_at(url, sent.topic)) as received,
            ):
                assert await publisher.publish([sent]) == {}
                await aeventually(lambda: received == {sent.id: sent})  # noqa: B023

    async def test_a_wrong_password_ends_a_relay_and_a_consumer_at_their_start(self, server, topic):
        for url in server.secure_urls.values():
            if (wrong := url.replace(server.password, "open-sesame-0")) != url:
                assert re.search(
                    "Authentication|ACCESS_REFUSED", await refused_at_start(wrong, topic)
                )
                with pytest.raises(WrongDestination):
                    await self.consumer_at(wrong, topic).initialise()

    async def test_an_unknown_certificate_ends_a_relay_at_its_start(self, server, topic):
        url = server.secure_urls["password"].partition("?")[0]
        assert "certificate verify failed" in await refused_at_start(url, topic)

    async def test_a_scheme_that_is_wrong_about_tls_ends_a_relay_at_its_start(self, server, topic):
        plain = server.secure_urls["password"].partition("?")[0].replace("s://", "://")
        assert "it speaks TLS" in await refused_at_start(plain, topic)
        assert re.search(
            "TLS|SSL", await refused_at_start(server.url.replace("://", "s://"), topic)
        )

    async def test_an_impossible_topic_ends_a_relay_at_its_start(self, server):
        assert "no spaces!" in await refused_at_start(server.url, "no spaces!")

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

    async def test_a_wrong_password_ends_the_forward_command(self, server, quick_broker, processes):
        env = {"WAKELINE_FORWARD_TO": server.secure_urls["password"].replace("4711@", "0@")}
        command = processes.run("forward", "out", url=quick_broker.address, env=env)
        assert command.returncode == 1
        assert "cannot be used as it is set up" in command.stderr
        assert not re.search("sesame|Traceback", command.output)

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


@pytest.mark.drill
@pytest.mark.xdist_group("kafka")
class TestKafka(RealServer):
    too_large = 2 * 1024 * 1024

    @pytest.fixture
    def server(self, kafka):
        return kafka

    @pytest.fixture
    def make_consumer(self, kafka):
        return lambda topic, group: KafkaConsumer(kafka.address, topic, f"{topic}.{group}")

    @staticmethod
    def consumer_at(url, topic):
        parts = urlsplit(url)
        servers = parts.netloc.rpartition("@")[2]
        return KafkaConsumer(servers, topic, topic, **_kafka_security(parts))

    @staticmethod
    async def disconnect(publisher):
        await publisher._producer.stop()

    @pytest.fixture
    async def admin(self, kafka):
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
        await admin.start()
        yield admin
        await admin.close()

    @pytest.mark.parametrize(
        ("setting", "bad", "reason"),
        [
            ({"cleanup.policy": "compact"}, {}, "needs a key"),
            ({"max.message.bytes": "10000"}, {"payload": bytes(10_000)}, "max.message.bytes"),
        ],
    )
    async def test_a_refused_batch_costs_only_the_records_at_fault(
        self, admin, publisher, make_consumer, topic, setting, bad, reason
    ):
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=setting)])
        good = [envelope(topic, bytes(500), key=str(n)) for n in range(100)]
        bad = [envelope(topic, **bad) for _ in range(2)]
        refused = await publisher.publish([bad[0], *good[:50], bad[1], *good[50:]])
        assert refused.keys() == {each.id for each in bad}
        assert all(reason in each for each in refused.values())
        async with collecting(make_consumer(topic, "a")) as received:
            await aeventually(lambda: received == {each.id: each for each in good})

    async def test_a_record_that_is_damaged_on_its_way_is_not_refused(
        self, publisher, topic, monkeypatch
    ):
        whole, sent = MessageBatch.get_data_buffer, [envelope(topic)]
        with monkeypatch.context() as patch:
            patch.setattr(MessageBatch, "get_data_buffer", lambda b: bytes(whole(b))[:-1] + b"!")
            with pytest.raises(DestinationUnavailable, match="Corrupt"):
                await publisher.publish(sent)
        assert await publisher.publish(sent) == {}

    async def test_a_topic_that_kafka_never_takes_is_refused(self, publisher, topic):
        await publisher.publish([envelope(f"{topic}.a")])
        bad = [envelope(f"{topic}_a"), envelope("__consumer_offsets")]
        assert (await publisher.publish([*bad, envelope(topic)])).keys() == {e.id for e in bad}

    async def test_a_consumer_reads_each_compression(self, kafka, make_consumer, topic):
        codecs = {"gzip", "lz4", "snappy", "zstd"}
        async with collecting(make_consumer(topic, "a")) as received:
            for codec in codecs:
                options = {"bootstrap_servers": kafka.address, "compression_type": codec}
                async with AIOKafkaProducer(**options) as producer:
                    await producer.send_and_wait(topic, bytes(1000), codec.encode())
            await aeventually(lambda: {each.key for each in received.values()} == codecs)

    async def test_a_relay_creates_its_topic_as_it_starts(self, admin, publisher, topic):
        async def exists():
            return topic in await admin.list_topics()

        async with running(Relay(MemoryOutbox(), {topic: publisher}).run()):
            await aeventually(exists)

    async def test_a_missing_or_needless_login_ends_a_relay_at_its_start(self, kafka, topic):
        needless = kafka.url.replace("//", "//tests:open-sesame@")
        assert "Sasl" in await refused_at_start(needless, topic)
        missing = re.sub("//.*@", "//", kafka.secure_urls["password"])
        assert "user and a password" in await refused_at_start(missing, topic)
        anonymous = kafka.secure_urls["certificate"].partition("&")[0]
        assert "certificate" in await refused_at_start(anonymous, topic)

    async def test_a_publisher_creates_its_topic(self, publisher, make_consumer, topic):
        await publisher.publish([sent := envelope(topic)])
        async with collecting(make_consumer(topic, "late")) as received:
            await aeventually(lambda: received == {sent.id: sent})


@pytest.mark.drill
@pytest.mark.xdist_group("rabbitmq")
class TestRabbitMQ(RealServer):
    too_large = 17 * 1024 * 1024

    @pytest.fixture
    def server(self, rabbitmq):
        return rabbitmq

    @pytest.fixture
    def make_consumer(self, rabbitmq):
        return lambda topic, group: RabbitMQConsumer(rabbitmq.url, topic, group)

    @staticmethod
    def consumer_at(url, topic):
        return RabbitMQConsumer(url, topic, "a")

    @staticmethod
    async def disconnect(publisher):
        await publisher._link.close()

    @pytest.fixture
    def unacceptable(self, topic):
        return [
            envelope(topic, headers={"CC": "a"}),
            envelope(topic, headers={"BCC": "a"}),
            envelope(topic, bytes(RabbitMQ.max_message_size + 1), key="a"),
            envelope("amq.reserved"),
            envelope("amq.rabbitmq.trace"),
        ]

    async def test_a_payload_that_the_server_rejects_holds_up_none_of_the_many_behind_it(
        self, publisher, make_consumer, topic
    ):
        large = envelope(topic, bytes(RabbitMQ.max_message_size + 1))
        others = [envelope(topic) for _ in range(400)]
        async with collecting(make_consumer(topic, "a")) as received:
            assert list(await publisher.publish([large, *others])) == [large.id]
            await aeventually(lambda: received.keys() == {each.id for each in others})

    async def test_a_wrong_virtual_host_or_file_ends_a_relay_at_its_start(self, server, topic):
        assert "virtual host" in await refused_at_start(f"{server.url}absent", topic)
        assert "No such file" in await refused_at_start(server.secure_urls["password"] + "x", topic)

    async def test_an_envelope_that_no_queue_takes_is_not_confirmed(self, publisher, topic):
        with pytest.raises(DestinationUnavailable, match="no queue takes"):
            await publisher.publish([envelope(topic)])

    async def test_a_wrong_password_reaches_no_log_and_no_error(self, server, topic, caplog):
        caplog.set_level(logging.DEBUG)
        url = server.url.replace(server.password, "open-sesame-0")
        with pytest.raises(DestinationUnavailable, match="ACCESS_REFUSED") as raised:
            await publisher_for(url).publish([envelope(topic)])
        assert "sesame" not in f"{raised.value!r}{caplog.text}"
