"""Suspended jobs, what wakes them, and how they stand under limits."""

import asyncio
from typing import Protocol, runtime_checkable

from wakeline_broker.contract import (
    Agenda,
    FlowControl,
    Graphs,
    Journals,
    Rate,
    Reason,
    Signalled,
    State,
    Store,
    Watched,
)
from wakeline_broker.core import flow, machine
from wakeline_stores.conformance.flow_moves import after, finish, limit, resolve
from wakeline_stores.conformance.journal_moves import (
    LIMITS,
    JournalStore,
    fence,
    keeping,
    receive,
    record,
    report,
    resume,
    send,
    signal,
    sleep,
    suspend,
    write,
)
from wakeline_stores.conformance.moves import (
    NOW,
    asked_to_stop,
    get,
    labels_of,
    new,
    read_on,
    requeue,
    start,
    success,
    take,
    tallies,
    wanting,
)

_FAR = NOW + 10**9


@runtime_checkable
class FlowAndJournals(FlowControl, Journals, Protocol): ...


@runtime_checkable
class GraphsAndJournals(Graphs, Journals, Protocol): ...


class _FlowStore(Store, FlowAndJournals, Protocol): ...


class _GraphStore(Store, GraphsAndJournals, Protocol): ...


async def _starts_at(store: JournalStore) -> float:
    declared = [each.name for each in keeping(store)]
    if isinstance(store, Agenda):
        await store.review(flow, NOW)
        return (await store.start_times(declared, (), flow, NOW, _FAR)).get("main", _FAR)
    return (await store.due(declared)).get("main", _FAR)


class SuspensionTests:
    async def test_only_a_signal_that_the_suspension_names_wakes_the_job(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        await store.write_entries([receive(lease, "old"), receive(lease, "s")], LIMITS, NOW)
        job = await suspend(store, lease, 2)
        assert (job.state, job.suspended, job.due_at, job.failures) == ("scheduled", True, None, 0)
        assert [each.name for each in await store.awaited_entries(job.seq, 10)] == ["s"]
        assert await send(store, signal("old")) == Signalled(job.seq, "main", "job", False, 1)
        assert await _starts_at(store) >= _FAR
        assert (await resume(store, _FAR), await store.oldest_due(_FAR)) == ([], {})

        assert await send(store, signal("s"), NOW + 5) == Signalled(job.seq, "main", "job", True, 2)
        assert (await _starts_at(store), await take(store, now=_FAR)) == (NOW + 5, [])
        [lease] = await resume(store, NOW + 5)
        assert (lease.due_at, (await get(store, "a")).suspended) == (NOW + 5, False)
        reasons = [each.reason for each in await read_on(store)]
        assert reasons == ["enqueued", "claimed", "suspended", "claimed"]

        job = await report(store, lease, Reason.SNOOZED, snooze=100)
        await send(store, signal("s"))
        assert (await get(store, "a"), job.suspended) == (job, False)

    async def test_a_suspended_job_is_due_when_its_first_wait_ends(
        self, store: JournalStore
    ) -> None:
        lease = await start(store, timeout=60.0)
        calls = [
            sleep(lease, "a", NOW + 9),
            receive(lease, "b", until=NOW + 7),
            receive(lease, "c"),
        ]
        await store.write_entries([*calls, sleep(lease, "unnamed", NOW + 1)], LIMITS, NOW)
        await store.put_off_timeouts([(fence(lease), 2.0), (fence(lease)._replace(attempt=2), 4.0)])
        assert await store.watch([(fence(lease), [1, 2, 3]), (fence(lease), [1])]) == [
            Watched({1: NOW + 9, 2: NOW + 7}, {"b": 2, "c": 3}, False, "main", "", False, NOW + 62),
            Watched({1: NOW + 9}, {}, True, "main", "", False, NOW + 62),
        ]
        assert (await suspend(store, lease, 1, 2, 3)).due_at == NOW + 7
        assert (await resume(store, NOW + 6), len(await resume(store, NOW + 7))) == ([], 1)

    async def test_a_signal_that_races_a_suspension_wakes_the_job(
        self, store: JournalStore, peer: JournalStore
    ) -> None:
        lease = await start(store)
        for number in range(12):
            position = (await write(store, receive(lease, "s", number))).entry.position
            if number % 4:
                await asyncio.gather(suspend(store, lease, position), send(peer, signal("s")))
            else:
                await send(peer, signal("s"))
                await suspend(store, lease, position)
            [lease] = await resume(store)
            await write(store, receive(lease, "s", number, offer=number + 1))

    async def test_a_cancel_wins_over_a_suspension_and_ends_one(self, store: JournalStore) -> None:
        a, b = await start(store, "a"), await start(store, "b")
        await store.write_entries([receive(a, "s"), receive(b, "s")], LIMITS, NOW)
        await store.apply([asked_to_stop(await get(store, "a"))], NOW)
        assert (await suspend(store, a, 1)).state is State.CANCELLED
        change = machine.cancel(await suspend(store, b, 1), NOW)
        assert change is not None
        assert await store.apply([change], NOW) == [True]
        await requeue(store, "b")
        assert not (await get(store, "b")).suspended
        assert [lease.has_journal for lease in await resume(store)] == [True]


class FlowSuspensionTests:
    async def test_a_suspended_job_frees_its_room_but_keeps_its_place_in_an_ordered_key(
        self, store: _FlowStore
    ) -> None:
        await limit(store, concurrency=1, ordered=True)
        lease = await start(store, key="k")
        await write(store, receive(lease, "s"))
        await store.enqueue([new("b", key="k")], NOW)
        await suspend(store, lease, 1)
        await store.enqueue([new("c", key="other")], NOW)
        assert labels_of(await resume(store)) == ["c"]
        await finish(store, "c")
        assert await resume(store) == []
        await send(store, signal("s"))
        assert await _starts_at(store) <= NOW
        [lease] = await resume(store)
        assert await store.succeed(success(lease), NOW)
        assert labels_of([lease, *await resume(store)]) == ["a", "b"]

    async def test_the_end_of_a_suspension_spends_no_rate(self, store: _FlowStore) -> None:
        await limit(store, rate=Rate(1, 3600, burst=2))
        lease = await start(store)
        await write(store, record(lease, "x"))
        for _ in range(3):
            await suspend(store, lease, 1)
            [lease] = await resume(store)
        await report(store, lease, Reason.HANDED_BACK)
        assert len(await resume(store)) == 1
        await store.enqueue([new("b")], NOW)
        assert await resume(store) == []

    async def test_a_lease_keeps_others_out_only_through_a_limit_that_they_share(
        self, store: _FlowStore
    ) -> None:
        await limit(store, per_key=1)
        await start(store, key="k")
        await store.enqueue([new("b", due_at=NOW + 5), new("c", key="k", due_at=NOW + 9)], NOW)
        for _ in range(2):
            assert await store.kept_out_from("main", "k", NOW) == NOW + 9
            assert await store.kept_out_from("main", "other", NOW) is None
            assert await take(store) == []
        await limit(store, concurrency=1)
        assert await store.kept_out_from("main", "k", NOW) in (0, NOW, NOW + 5)
        await limit(store, ordered=True)
        assert await store.kept_out_from("main", "k", NOW) is None


class GraphSuspensionTests:
    async def test_a_requeued_child_keeps_its_journal_and_its_name(
        self, store: _GraphStore
    ) -> None:
        await store.enqueue_graph([new("p"), after("a", "p", must_succeed=False)], NOW)
        for label in "pa":
            await resolve(store)
            [lease] = await resume(store)
            await write(store, record(lease, label))
            await report(store, lease, Reason.ABORTED)
        await requeue(store, "p", "a")
        [lease] = await resume(store)
        if hasattr(store, "succeed_and_claim"):
            await store.succeed_and_claim([success(lease)], wanting(), (), machine.resolve, NOW)
        else:
            await store.succeed(success(lease), NOW)
        await resolve(store)
        assert await take(store) == []
        assert [lease.has_journal for lease in await resume(store)] == [True]
        assert {each.name for each in await read_on(store)} == {"job"}
        assert await tallies(store) == {State.SUCCEEDED: 1, State.LEASED: 1}
