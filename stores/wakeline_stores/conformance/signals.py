"""Signals: each is kept once, and received once or passed over, in the order sent."""

import asyncio

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Declined, EntryState, JournalLimits, Signal, Signalled
from wakeline_stores.conformance.journal_moves import (
    LIMITS,
    JournalStore,
    receive,
    send,
    signal,
    write,
)
from wakeline_stores.conformance.moves import AUDIT, FAILURE, NOW, new, start, success, take


class SignalTests:
    async def test_an_operators_signal_is_audited_only_if_it_is_stored(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        assert await store.journal_ends(lease.seq) == (0, 0)
        await write(store, receive(lease, "s"))
        audited = replace(signal("s"), audit=AUDIT)
        astray = replace(signal("s", to="absent"), audit=AUDIT)
        await store.send_signals([signal("s"), audited, audited, astray], LIMITS, NOW)
        assert [each.action for each in await store.audit(2**62, 10)] == [AUDIT.action]
        assert await store.journal_ends(lease.seq) == (1, 2)

    async def test_signals_are_offered_in_order_until_they_are_accepted_or_set_aside(
        self, store: JournalStore
    ) -> None:
        await store.enqueue([new("a")], NOW)
        sent = [signal("other"), signal("s", b"bad"), signal("s", b"2"), signal("s", b"3")]
        await store.send_signals([*sent, sent[1]], LIMITS, NOW)
        [lease] = await take(store)
        bad, two, three = (Signal(n, "s", sent[n - 1].value, NOW) for n in (2, 3, 4))
        for call, offer in [
            (receive(lease, "s"), bad),
            (receive(lease, "s", offer=1), bad),
            (receive(lease, "s", offer=2, set_aside=FAILURE), two),
            (receive(lease, "s", offer=2, set_aside=FAILURE), two),
        ]:
            answer = await write(store, call)
            assert (answer.entry.state, answer.offer) == (EntryState.WAITING, offer)
        for at in (NOW + 1, NOW + 2):
            answer = await write(store, receive(lease, "s", offer=3), at)
            entry = answer.entry
            assert (entry.state, entry.value, entry.ended_at) == ("done", two.value, NOW + 1)
            assert answer.offer is None
        assert (await write(store, receive(lease, "s", 1))).offer == three
        listed, more = await store.signals(lease.seq, 1, 2, 10_000)
        assert [(s.received_at, s.set_aside) for s in listed] == [(None, FAILURE), (NOW + 1, None)]
        assert more

    async def test_a_signal_counts_if_it_was_sent_in_time_and_otherwise_stays(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        for name in ("early", "late", "none"):
            await write(store, receive(lease, name, until=NOW + 10))
        await send(store, signal("early"), NOW + 10)
        await send(store, signal("late"), NOW + 11)
        calls = [receive(lease, name, until=NOW + 99) for name in ("early", "late", "none")]
        early, late, none = [await write(store, call, NOW + 20) for call in calls]
        assert (early.entry.state, early.entry.until) == (EntryState.WAITING, NOW + 10)
        assert early.offer is not None
        assert (late.entry.state, late.offer, none.entry.state) == ("failed", None, "failed")
        await send(store, signal("none"), NOW)
        assert (await write(store, receive(lease, "none", offer=3))).entry.state == "failed"
        for name in ("late", "none"):
            assert (await write(store, receive(lease, name, 1), NOW + 20)).offer is not None

    @pytest.mark.parametrize("together", [True, False])
    async def test_only_a_repeated_signal_is_taken_once_its_job_has_ended_or_is_full(
        self, store: JournalStore, together: bool
    ) -> None:
        lease, first = await start(store), signal("s", b"123456")
        taken = Signalled(lease.seq, "main", "job", False)
        cases = [
            (signal("s", bytes(11)), Declined.TOO_MANY_BYTES),
            (first, taken._replace(position=1)),
            (first, taken),
            (signal("s", b"12345"), Declined.TOO_MANY_BYTES),
            (signal("s"), taken._replace(position=2)),
            (signal("s"), Declined.TOO_MANY),
            (first, taken),
            (signal("s", to="x"), Declined.NO_JOB),
        ]
        signals, answers = [each for each, _ in cases], []
        for batch in [signals] if together else [[each] for each in signals]:
            answers += await store.send_signals(batch, JournalLimits(1, 1, 2, 10), NOW)
        assert answers == [answer for _, answer in cases]
        assert await store.succeed(success(lease), NOW)
        assert [await send(store, first), await send(store, signal("s"))] == [taken, Declined.ENDED]
        assert len((await store.signals(lease.seq, 0, 10, 100))[0]) == 2

    async def test_a_signal_that_races_a_timeout_is_received_once(
        self, store: JournalStore, peer: JournalStore
    ) -> None:
        lease = await start(store)
        for name in map(str, range(10)):
            call = receive(lease, name, until=NOW)
            await asyncio.gather(send(peer, signal(name)), write(store, call), write(peer, call))
            first = await write(store, call)
            assert (first.entry.state is EntryState.FAILED) == (first.offer is None)
            offer = first.offer or (await write(store, receive(lease, name, 1))).offer
            assert offer is not None
            assert offer.position == int(name) + 1
