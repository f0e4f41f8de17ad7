"""The optional capabilities that need only a few tests each."""

import asyncio
from collections.abc import Collection

import pytest

from wakeline_broker.contract import (
    ClockMark,
    ClockMemory,
    DiskRoom,
    FaultClassifier,
    HintChannel,
    SchemaError,
    SchemaScripts,
    SharedClock,
    State,
    Store,
    TransactionAge,
    Upkeep,
    WakeUpHints,
)
from wakeline_stores.conformance.fixtures import Fixtures, OpenStore
from wakeline_stores.conformance.moves import NOW, new, take, tallies, wanting

_PATIENCE = 60.0


async def _send_until_heard(sender: HintChannel, store: WakeUpHints) -> None:
    """Hints may be dropped, or widened to any queue, while a channel connects."""
    heard: list[Collection[str] | None] = []
    receiver = await store.open_hints(heard.append)
    try:
        async with asyncio.timeout(_PATIENCE):
            while not any(queues and "main" in queues for queues in heard):
                sender.send(["main"])
                await asyncio.sleep(0.01)
    finally:
        await receiver.close()


class HintTests(Fixtures):
    async def test_a_hint_reaches_another_channel(
        self, store: WakeUpHints, peer: WakeUpHints
    ) -> None:
        sender = await store.open_hints(lambda queues: None)
        try:
            await _send_until_heard(sender, peer)
        finally:
            await sender.close()

    async def test_sending_a_hint_never_raises_and_a_closed_channel_hears_none(
        self, store: WakeUpHints
    ) -> None:
        heard: list[Collection[str] | None] = []
        closed = await store.open_hints(heard.append)
        await closed.close()
        heard.clear()
        channel = await store.open_hints(lambda queues: None)
        await _send_until_heard(channel, store)  # By now a channel that was open would have heard.
        channel.send([])
        channel.send([f"queue-{n}" for n in range(5000)])
        await channel.close()
        channel.send(["main"])
        assert heard == []


class FaultTests(Fixtures):
    async def test_an_unknown_fault_is_not_transient(self, store: FaultClassifier) -> None:
        for fault in (
            Exception(),
            AssertionError("a broken invariant"),
            KeyError("timeout"),
            ValueError("connection reset"),
            SchemaError("the schema is newer", found=2, needed=1),
        ):
            assert store.is_transient(fault) is False


class ClockTests(Fixtures):
    async def test_the_shared_clock_counts_seconds_since_the_epoch(
        self, store: SharedClock, peer: SharedClock
    ) -> None:
        for clock in (store, peer):
            assert NOW < await clock.time() < 10 * NOW


class ClockMemoryTests(Fixtures):
    async def test_a_mark_is_saved_only_over_the_one_that_was_read_and_never_falls(
        self, store: ClockMemory
    ) -> None:
        assert await store.clock_mark() == ClockMark()
        assert await store.save_clock_mark(ClockMark(NOW, NOW + 5), 0.0)
        assert not await store.save_clock_mark(ClockMark(NOW + 1, NOW + 6), 0.0)
        assert await store.save_clock_mark(ClockMark(NOW - 1, NOW + 7), NOW + 5)
        assert await store.clock_mark() == ClockMark(NOW, NOW + 7)

    async def test_a_timeout_is_put_off_once_for_each_stretch_of_its_attempt(
        self, store: Store
    ) -> None:
        assert isinstance(store, ClockMemory)
        await store.enqueue([new(f"job-{n}", timeout=60.0) for n in range(3)], NOW)
        seqs = [(await take(store, wanting(1), NOW + after))[0].seq for after in (0, 50, 200)]
        for since, until in ((10, 100), (10, 100), (20, 110)):
            await store.extend_timeouts(NOW + since, NOW + until)
        timeouts = {job.seq: job.timeout_at for job in await store.load(seqs=seqs)}
        assert [timeouts[seq] for seq in seqs] == [NOW + 160, NOW + 170, NOW + 260]


class DiskRoomTests(Fixtures):
    async def test_a_new_store_has_room(self, store: DiskRoom) -> None:
        assert await store.has_room()


class TransactionAgeTests(Fixtures):
    async def test_the_oldest_transaction_is_given_as_an_age(self, store: TransactionAge) -> None:
        assert 0 <= await store.oldest_transaction() < NOW / 2


class ScriptTests(Fixtures):
    async def test_showing_the_scripts_creates_nothing(self, open_store: OpenStore) -> None:
        store = open_store(auto_migrate=False)
        assert isinstance(store, SchemaScripts)
        scripts = store.schema_scripts()
        assert scripts
        assert all(script.strip() for script in scripts)
        if self.durable:
            with pytest.raises(SchemaError):
                await store.verify()
        await store.migrate()
        assert store.schema_scripts() == scripts


class UpkeepTests(Fixtures):
    async def test_tidying_changes_no_answer(self, store: Store) -> None:
        assert isinstance(store, Upkeep)
        for n in range(210):
            await store.enqueue([new(f"job-{n}", key=f"key-{n % 3}")], NOW)
        await store.tidy(NOW)
        assert await tallies(store) == {State.SCHEDULED: 210}
        assert len(await take(store, wanting(300))) == 210
