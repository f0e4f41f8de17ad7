"""What every publisher and its consumer must do."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

import pytest

from wakeline.outbox import Consumer, Envelope, Publisher
from wakeline.outbox.delivery import Outages, PublisherFault, publish, start

MakeConsumer: TypeAlias = Callable[[str, str], Consumer]
Outage: TypeAlias = Callable[[Envelope], AbstractAsyncContextManager[object]]


def _envelope(topic: str, number: int = 0, **fields: Any) -> Envelope:
    fields = {"type": "order.placed", "payload": b"%d" % number, **fields}
    return Envelope(topic=topic, id=str(uuid.uuid4()), **fields)


@contextlib.asynccontextmanager
async def _open(consumer: Consumer) -> AsyncIterator[Consumer]:
    try:
        await consumer.initialise()
        yield consumer
    finally:
        await consumer.close()


async def _take(consumer: Consumer, count: int, may_repeat: Collection[str] = ()) -> list[Envelope]:
    stream = aiter(consumer)
    taken: list[Envelope] = []
    async with asyncio.timeout(60):
        while len(taken) < count:
            envelope = await anext(stream)
            if envelope.id not in may_repeat or envelope.id not in _ids(taken):
                taken.append(envelope)
    return taken


def _ids(envelopes: Sequence[Envelope]) -> list[str]:
    return [each.id for each in envelopes]


def _by_key(envelopes: Sequence[Envelope]) -> list[Envelope]:
    return sorted(envelopes, key=lambda each: each.key)


@pytest.mark.asyncio
class FaultContract:
    """The part that reads only the ids of what arrives, as a webhook's receiver can.

    Needs the fixtures `publisher` and `make_consumer`, a function of a topic and a group.

    Override `outage` and `unacceptable` too, or their tests are skipped.
    """

    @pytest.fixture
    def outage(self) -> Outage:
        """Within `async with outage(envelope)`, the destination fails when that envelope comes."""
        pytest.skip("define the fixture `outage` to test partial progress")

    @pytest.fixture
    def unacceptable(self, topic: str) -> Sequence[Envelope]:
        """Envelopes that the destination never takes, each with an id. There may be none."""
        pytest.skip("define the fixture `unacceptable` to test lasting refusals")

    @pytest.fixture
    def topic(self) -> str:
        """One that does not exist yet."""
        return f"contract-{uuid.uuid4().hex}"

    async def test_the_start_up_step_may_be_repeated_and_sends_nothing(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        async with _open(make_consumer(topic, "a")) as consumer:
            for topics in ([], [topic], [topic]):
                await start(publisher, topics, Outages(logging.getLogger(__name__), "starting"))
            await publisher.publish([sent := _envelope(topic)])
            assert _ids(await _take(consumer, 1)) == [sent.id]

    async def test_a_lasting_refusal_is_returned_and_holds_up_nothing(
        self,
        publisher: Publisher,
        make_consumer: MakeConsumer,
        topic: str,
        unacceptable: Sequence[Envelope],
    ) -> None:
        keys = sorted({"other", *(each.key for each in unacceptable)})
        before, after = ([_envelope(topic, n, key=key) for key in keys] for n in range(2))
        async with _open(make_consumer(topic, "a")) as consumer:
            refused = await publisher.publish([*before, *unacceptable, *after])
            assert refused.keys() == {each.id for each in unacceptable}
            assert all(refused.values()), "each refusal needs a reason"
            expected = [*before, *after]
            received = await _take(consumer, len(expected), _ids(expected))
        assert sorted(_ids(received)) == sorted(_ids(expected))

    async def test_an_outage_refuses_nothing_and_keeps_what_was_confirmed(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str, outage: Outage
    ) -> None:
        sent = [_envelope(topic, number, key="one") for number in range(6)]
        async with _open(make_consumer(topic, "a")) as consumer:
            async with outage(sent[3]):
                with pytest.raises(PublisherFault) as raised:
                    await publish(publisher, sent)
            fault = raised.value
            assert not fault.refused, "an outage is no reason to refuse an envelope"
            assert fault.confirmed <= {each.id for each in sent[:3]}
            rest = [each for each in sent if each.id not in fault.confirmed]
            assert await publisher.publish(rest) == {}
            # Only the envelope that met the outage is in doubt, and so may come twice.
            received = await _take(consumer, len(sent), may_repeat=[sent[3].id])
        assert _ids(received) == _ids(sent), "give DestinationUnavailable what was `confirmed`"

    async def test_an_awkward_envelope_is_sent_or_refused_and_is_no_outage(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        sent = [
            _envelope(topic, key="one", headers={"CC": "a", "two words": "b"}),
            _envelope(topic, key="one", type="long" * 100),
            _envelope(topic, key="one", payload=bytes(2 * 1024 * 1024)),
            _envelope(topic, key="one"),
        ]
        async with _open(make_consumer(topic, "a")) as consumer:
            refused = await publisher.publish(sent)
            assert sent[-1].id not in refused
            expected = [each.id for each in sent if each.id not in refused]
            assert _ids(await _take(consumer, len(expected))) == expected


class PublisherContract(FaultContract):
    """The whole contract, with the same fixtures."""

    async def test_an_envelope_arrives_untouched(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        sent = [
            _envelope(topic, key="żółw 7", payload=b""),
            _envelope(
                topic,
                payload=bytes(range(256)),
                content_type="application/msgpack",
                encoding="zstd",
                headers={"trace": "ü\n1", "empty": ""},
            ),
        ]
        async with _open(make_consumer(topic, "a")) as consumer:
            assert await publisher.publish(sent) == {}
            assert {e.id: e for e in await _take(consumer, 2)} == {e.id: e for e in sent}

    async def test_each_key_keeps_its_order(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        sent = [_envelope(topic, number, key=f"key-{number % 7}") for number in range(70)]
        async with _open(make_consumer(topic, "a")) as consumer:
            assert await publisher.publish(sent[:40]) == await publisher.publish(sent[40:]) == {}
            received = await _take(consumer, len(sent))
        assert _by_key(received) == _by_key(sent)

    async def test_each_group_gets_its_topic_and_no_other(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        ours, theirs = _envelope(topic), _envelope(f"{topic}-2")
        async with (
            _open(make_consumer(topic, "a")) as first,
            _open(make_consumer(topic, "b")) as second,
            _open(make_consumer(theirs.topic, "a")) as other,
        ):
            await publisher.publish([theirs, ours])
            for consumer, expected in ((first, ours), (second, ours), (other, theirs)):
                (received,) = await _take(consumer, 1)
                assert received == expected
                await consumer.acknowledge(received)

    async def test_only_what_was_acknowledged_stays_away(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        sent = [_envelope(topic, number, key="one") for number in range(3)]
        async with _open(make_consumer(topic, "a")) as consumer:
            await publisher.publish(sent)
            first, _, third = await _take(consumer, 3)
            await consumer.acknowledge(first)
            await consumer.acknowledge(third)
        async with _open(make_consumer(topic, "a")) as consumer:
            assert await _take(consumer, 1) == [sent[1]]

    async def test_what_is_published_while_a_group_is_away_waits(
        self, publisher: Publisher, make_consumer: MakeConsumer, topic: str
    ) -> None:
        async with _open(make_consumer(topic, "a")):
            assert await publisher.publish([]) == {}
        await publisher.publish([sent := _envelope(topic)])
        async with _open(make_consumer(topic, "a")) as consumer:
            assert await _take(consumer, 1) == [sent]
