"""Entries: their fence, their limits, the budgets that they refill, and what a requeue does."""

from msgspec.structs import replace

from wakeline_broker.contract import (
    Declined,
    EntryAnswer,
    EntryKind,
    JournalLimits,
    Reason,
    State,
    Suspension,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.journal_moves import (
    LIMITS,
    JournalStore,
    decide,
    failed,
    fence,
    names,
    receive,
    record,
    report,
    resume,
    send,
    signal,
    suspend,
    write,
)
from wakeline_stores.conformance.moves import (
    AUDIT,
    LARGEST,
    LEASE,
    NOW,
    get,
    requeue,
    start,
    success,
    take,
)

_LATER = NOW + 1000


class JournalTests:
    async def test_the_first_entry_of_a_name_stands_whole(self, store: JournalStore) -> None:
        a, b = await start(store, "a"), await start(store, "b")
        calls = [
            record(a, "it's 1 ü", LARGEST, after_failure=3),
            record(b, "it's 1 ü"),
            record(a, "it's 1 ü", b"again"),
            failed(a, "y"),
            receive(a, "y"),
        ]
        first, other, failure = (
            replace(calls[index].entry, position=position)
            for index, position in ((0, 1), (1, 1), (3, 2))
        )
        expected = [EntryAnswer(each, False) for each in (first, other, first, failure, failure)]
        for _ in range(2):
            assert await store.write_entries(calls, LIMITS, NOW) == expected
        assert (await store.entries(a.seq, 0, 10, 2**30)).entries == [first, failure]
        assert (await get(store, "a")).has_journal

    async def test_a_lease_that_fails_its_fence_has_no_journal(self, store: JournalStore) -> None:
        lease = await start(store)
        await write(store, record(lease, "x"))
        for wrong in ({"attempt": 2}, {"worker_id": "other"}, {"stamp": 5}, {"seq": 10**17}):
            stale = replace(lease, **wrong)
            calls = [record(stale, "x"), record(stale, "y")]
            assert await store.write_entries(calls, LIMITS, NOW) == [Declined.LOST] * 2
            assert await store.read_journal(fence(stale), 0, 10, 100) is None
            assert await store.watch([(fence(stale), [1])]) == [None]
        assert await names(store, lease.seq) == ["x"]

    async def test_a_journal_is_read_in_pages_by_count_and_bytes(self, store: JournalStore) -> None:
        lease = await start(store)
        await store.write_entries([record(lease, name, b"12345") for name in "abcde"], LIMITS, NOW)
        for bounds, expected in {
            (0, 2, 100): ("ab", True),
            (1, 9, 11): ("bcd", True),
            (3, 2, 100): ("de", False),
            (4, 2, 1): ("e", False),
            (5, 2, 1): ("", False),
        }.items():
            page = await store.read_journal(fence(lease), *bounds)
            assert page is not None
            assert ("".join(each.name for each in page.entries), page.more) == expected

    async def test_a_full_journal_declines_only_new_entries(self, store: JournalStore) -> None:
        lease = await start(store)
        sizes = [("a", 11), ("a", 6), ("b", 5), ("c", 4), ("d", 0), ("a", 9)]
        calls = [record(lease, name, bytes(size)) for name, size in sizes]
        answers = await store.write_entries(calls, JournalLimits(2, 10), NOW)
        too_large, too_many = Declined.TOO_MANY_BYTES, Declined.TOO_MANY
        positions = [
            each if isinstance(each, Declined) else each.entry.position for each in answers
        ]
        assert positions == [too_large, 1, too_large, 2, too_many, 1]

    async def test_a_failure_waits_for_the_last_attempt_and_a_new_success_refills_the_budgets(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        await write(store, record(lease, "old"))
        for _ in range(2):
            calls = [failed(lease, "x", aborted=False)]
            assert await store.write_entries(calls, LIMITS, NOW) == [Declined.RETRY]
            await report(store, lease, Reason.FAILED)
            [lease] = await resume(store, _LATER)
        assert (await write(store, record(lease, "old"))).is_last_attempt
        assert (await write(store, failed(lease, "x", aborted=False))).is_last_attempt
        assert (await write(store, receive(lease, "waits"))).is_last_attempt
        decided_before = await decide(store, lease, Reason.FAILED)
        assert not (await write(store, record(lease, "new"))).is_last_attempt
        assert await store.apply([decided_before], NOW) == [False]

        job = await report(store, lease, Reason.FAILED)
        assert (job.state, job.failures, job.due_at) == (State.SCHEDULED, 1, NOW + 1)
        [lease] = await resume(store, _LATER)
        assert await store.apply([machine.expire(await get(store, "a"), LEASE, NOW, 0)], NOW)
        [lease] = await resume(store, _LATER)
        assert (await get(store, "a")).expiries == 1
        await send(store, signal("waits"))
        await write(store, receive(lease, "waits", offer=1))
        job = await get(store, "a")
        assert (job.failures, job.expiries) == (0, 0)

    async def test_a_job_with_entries_goes_only_to_a_claim_that_keeps_journals(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        decided_before = await decide(store, lease, Reason.HANDED_BACK)
        await write(store, record(lease, "x"))
        if await store.apply([decided_before], NOW) == [False]:
            await report(store, lease, Reason.HANDED_BACK)
        assert await take(store) == []
        assert await store.oldest_due(NOW) == {"main": NOW}
        [again] = await resume(store)
        assert (lease.has_journal, again.has_journal, again.name) == (False, True, "job")

    async def test_a_requeue_forgets_only_the_failure_that_ended_the_job(
        self, store: JournalStore
    ) -> None:
        lease = await start(store)
        calls = [failed(lease, "caught"), record(lease, "b", after_failure=1), failed(lease, "c")]
        await store.write_entries([*calls, record(lease, "beside", after_failure=1)], LIMITS, NOW)
        await report(store, lease, Reason.ABORTED, failed_entry=3)
        await requeue(store, "a")
        assert await names(store, lease.seq) == ["caught", "b", "beside"]
        [lease] = await resume(store)
        assert (await write(store, record(lease, "c"))).entry.kind is EntryKind.RECORD
        await report(store, lease, Reason.ABORTED)
        await requeue(store, "a")
        assert await names(store, lease.seq) == ["caught", "b", "beside", "c"]

    async def test_a_requeue_starts_over_once_the_work_is_undone(self, store: JournalStore) -> None:
        lease = await start(store)
        await write(store, record(lease, "do"))
        await suspend(store, lease, 1)
        [lease] = await resume(store)
        assert (await store.entries(lease.seq, 0, 1, 1)).suspension == Suspension((1,), 7)
        await write(store, failed(lease, "fail"))
        await write(store, record(lease, "undo", after_failure=2))
        await report(store, lease, Reason.ABORTED, failed_entry=2)
        await requeue(store, "a")
        page = await store.entries(lease.seq, 0, 10, 100)
        assert (page.entries, page.suspension) == ([], None)
        assert [lease.has_journal for lease in await take(store)] == [False]

    async def test_entries_and_signals_go_with_their_job(self, store: JournalStore) -> None:
        leases = [await start(store, label) for label in "ab"]
        for lease, label in zip(leases, "ab", strict=True):
            await write(store, record(lease, "x"))
            await send(store, signal("s", to=label))
            assert await store.succeed(success(lease), NOW)
            assert await names(store, lease.seq) == ["x"]
        assert await store.delete([leases[0].seq], AUDIT) == [True]
        assert await store.purge(State.SUCCEEDED, _LATER, 10) == 1
        for lease in leases:
            assert await names(store, lease.seq) == []
            assert await store.signals(lease.seq, 0, 10, 100) == ([], False)
