"""The tests that every outbox must pass. They need pytest, and pytest-asyncio in auto mode."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

import pytest

from wakeline.errors import TransactionError
from wakeline.outbox.memory import MemoryPublisher
from wakeline.outbox.protocols import Outbox, Row
from wakeline.outbox.relay import Relay
from wakeline.records.envelope import Envelope


def _envelope(key: str = "", topic: str = "things") -> Envelope:
    return Envelope(topic=topic, key=key, type="changed", payload=b"{}")


def _ids(envelopes: Sequence[Envelope]) -> list[str]:
    return [envelope.id for envelope in envelopes]


class OutboxContract:
    """Subclass it as `Test...`, with a fixture `outbox` that is empty, and with `transaction`."""

    def transaction(self, outbox: Outbox) -> AbstractAsyncContextManager[object]:
        """Gives what `awrite` takes. It commits at its end, and rolls back if the block raises."""
        raise NotImplementedError("say how to open a transaction on your outbox")

    async def commit(self, outbox: Outbox, *envelopes: Envelope) -> list[str]:
        await outbox.initialise()
        async with self.transaction(outbox) as transaction:
            return await outbox.awrite(transaction, envelopes)

    async def test_an_envelope_comes_back_whole_with_a_new_id(self, outbox: Outbox) -> None:
        sent = Envelope(
            topic="é'%s",
            key="$1",
            type="wl.x",
            payload=bytes(range(256)),
            content_type="application/x-thing",
            encoding="gzip",
            headers={"a": "1", "ü": '"'},
            time=datetime(2030, 1, 2, 3, 4, 5, 678901, UTC),
        )
        [id] = await self.commit(outbox, sent)
        assert str(UUID(id)) == id
        assert await outbox.get(id) == Row(replace(sent, id=id), "pending")
        assert await outbox.claim("a", [sent.topic], 10, 60) == [replace(sent, id=id)]
        assert await outbox.get(str(UUID(int=1))) is None

    async def test_a_rollback_leaves_nothing(self, outbox: Outbox) -> None:
        with suppress(ZeroDivisionError):
            async with self.transaction(outbox) as transaction:
                await outbox.awrite(transaction, [_envelope()])
                raise ZeroDivisionError
        assert await outbox.pending_count() == 0

    async def test_what_is_no_transaction_is_refused(self, outbox: Outbox) -> None:
        for wrong in (None, object()):
            with pytest.raises(TransactionError):
                await outbox.awrite(wrong, [_envelope()])

    async def test_claims_come_in_order_and_leave_other_topics(self, outbox: Outbox) -> None:
        ids = await self.commit(outbox, _envelope(topic="other"), *[_envelope()] * 3)
        assert _ids(await outbox.claim("a", ["things"], 2, 60)) == ids[1:3]
        assert _ids(await outbox.claim("b", ["things", "third"], 2, 60)) == ids[3:]
        assert _ids(await outbox.claim("c", None, 2, 60)) == ids[:1]
        assert [row.envelope.id for row in await outbox.unpublished(3)] == ids[:3]

    async def test_a_lease_holds_back_its_key_only(self, outbox: Outbox) -> None:
        ids = await self.commit(outbox, *map(_envelope, "xxy"), _envelope("x", "other"))
        assert _ids(await outbox.claim("a", None, 1, 60)) == ids[:1]
        assert _ids(await outbox.claim("b", None, 10, 60)) == ids[2:]
        await outbox.revert("b", ids[:1])
        assert await outbox.claim("c", None, 10, 60) == []
        await outbox.revert("a", ids[:1])
        assert _ids(await outbox.claim("c", None, 10, 60)) == ids[:2]

    async def test_a_lease_that_ran_out_passes_to_another_owner(self, outbox: Outbox) -> None:
        ids = await self.commit(outbox, _envelope("x"))
        await outbox.claim("a", None, 1, 0.01)
        async with asyncio.timeout(60):
            while not await outbox.claim("b", None, 1, 60):
                await asyncio.sleep(0.01)
        assert (await outbox.renew("a", ids, 60), await outbox.renew("b", ids, 60)) == (0, 1)

    async def test_rows_are_marked_set_aside_and_cleaned(self, outbox: Outbox) -> None:
        ids = await self.commit(outbox, *[_envelope("x")] * 5)
        await outbox.claim("a", None, 4, 60)
        await outbox.mark_published(ids[0])
        await outbox.mark_all_published(ids[1:3])
        await outbox.set_aside(ids[3], "too odd")
        [aside] = await outbox.unpublished(10, set_aside=True)
        assert (aside.envelope.id, aside.state, aside.reason) == (ids[3], "set_aside", "too odd")
        assert _ids(await outbox.claim("b", None, 10, 60)) == ids[4:]
        assert (await outbox.clean_published(60), await outbox.clean_stale(60)) == (0, 0)
        await asyncio.sleep(0.01)
        assert (await outbox.clean_published(0), await outbox.pending_count()) == (3, 1)
        assert (await outbox.clean_stale(0), await outbox.pending_count()) == (2, 0)

    async def test_two_relays_publish_each_row_once_and_in_order(self, outbox: Outbox) -> None:
        ids = await self.commit(outbox, *(_envelope(str(n // 20)) for n in range(100)))
        publisher = MemoryPublisher()
        await asyncio.gather(*(Relay(outbox, publisher, batch=7).drain() for _ in range(2)))
        assert _ids(sorted(publisher.published, key=lambda envelope: envelope.key)) == ids
