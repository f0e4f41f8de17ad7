"""Subjobs: creating them with their entry, and keeping how they ended."""

import asyncio

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import (
    CarriedClaims,
    Content,
    Declined,
    EntryAnswer,
    EntryKind,
    EntryState,
    JournalLimits,
    Obstacle,
    Origin,
    Reason,
    State,
    SubjobRange,
    Success,
    Unfit,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import after, finish, limit, resolve, states
from wakeline_stores.conformance.moves import (
    AUDIT,
    FAILURE,
    NOW,
    cancel,
    get,
    id_of,
    labels_of,
    new,
    read_on,
    requeue,
    search,
    success,
    take,
    tallies,
    wanting,
)
from wakeline_stores.conformance.subjob_moves import (
    SubjobStore,
    abort,
    call_of,
    create,
    ends,
    entry_of,
    gather,
    lease,
    report,
    settle,
    start_owner,
    subjobs_of,
    suspend,
)


class SubjobTests(Fixtures):
    async def test_subjobs_are_created_once_like_any_job_and_know_their_owner(
        self, store: SubjobStore, peer: SubjobStore
    ) -> None:
        await start_owner(store)
        headers = Origin(headers=(("request", "r-17"),))
        first, resent = await asyncio.gather(
            gather(store, "o", "ab", origin=headers), gather(peer, "o", "ab", origin=headers)
        )
        assert first == resent == await gather(store, "o", "xyz")
        assert (first.state, first.subjob_count, first.subjobs_left) == (EntryState.WAITING, 2, 2)
        assert (await get(store, "o")).has_journal
        origin = (await get(store, "b")).origin
        assert origin == replace(headers, owner_id=id_of("o"), owner_entry="all")
        assert await tallies(store) == {State.LEASED: 1, State.SCHEDULED: 2}
        enqueued = [each for each in await read_on(store) if each.reason == Reason.ENQUEUED]
        assert labels_of(enqueued) == ["o", "a", "b"]

    async def test_a_call_that_is_declined_creates_nothing_and_spoils_no_other(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        lost = await call_of(store, "o", [new("a")], "lost")
        calls = [
            replace(lost, fence=lost.fence._replace(attempt=2)),
            await call_of(store, "o", [new("b"), new("o")], "taken"),
            await call_of(store, "o", [new("c"), new("c")], "twice"),
            await call_of(store, "o", [after("d", "gone")], "orphan", EntryKind.SPAWN),
            await call_of(store, "o", None, "unknown"),
            await call_of(store, "o", [new("e")], "good"),
            await call_of(store, "o", [new("f")], "good"),
            await call_of(store, "o", [new("g")], "one too many"),
        ]
        results = await store.create_subjobs(calls, JournalLimits(entries=1), NOW)
        good = EntryAnswer(await entry_of(store, name="good"), is_last_attempt=False)
        assert [each.obstacle if isinstance(each, Unfit) else each for each in results] == [
            Declined.LOST,
            Obstacle.ID_TAKEN,
            Obstacle.ID_TAKEN,
            Obstacle.MISSING_PARENT,
            Declined.NO_JOB,
            good,
            good,
            Declined.TOO_MANY,
        ]
        assert labels_of(await search(store)) == ["e", "o"]

    async def test_only_the_last_end_wakes_the_owner_however_it_ends(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "abc")
        await store.enqueue_graph([after("z", "a", queue="elsewhere")], NOW)
        await suspend(store)
        assert await lease(store) == "abc"
        assert (await finish(store, "a", output=b"A", content_type="text")).parents
        await abort(store, "b")
        assert await settle(store) == 0
        assert (await entry_of(store)).subjobs_left == 1
        assert await lease(store) == ""
        await cancel(store, "c")
        assert await settle(store) == 1
        assert await lease(store) == "o"
        assert (await entry_of(store)).state is EntryState.DONE
        a, b, c = await subjobs_of(store)
        assert (a.state, a.output) == (State.SUCCEEDED, Content(b"A", "text"))
        assert (b.state, b.failure) == (State.DEAD_LETTERED, FAILURE)
        assert (c.state, c.output) == (State.CANCELLED, None)
        await resolve(store)
        assert await states(store, "z") == [State.SCHEDULED]

    async def test_no_wake_up_is_lost_to_a_suspension_that_races_it(
        self, store: SubjobStore, peer: SubjobStore
    ) -> None:
        for owner, subjob in zip("ABCDEFGH", "abcdefgh", strict=True):
            await start_owner(store, owner)
            await gather(store, owner, subjob)
            assert await lease(store) == subjob
            await finish(store, subjob)
            if owner == "A":
                await settle(store)
            await asyncio.gather(settle(peer), suspend(store, owner))
            assert await lease(store) == owner

    async def test_an_end_outlasts_a_purge_a_deletion_and_a_requeue_of_its_subjob(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "abc")
        assert await lease(store) == "abc"
        await finish(store, "a", output=b"A")
        for label in "bc":
            await abort(store, label)
        # All before the ends are counted.
        assert await store.purge(State.SUCCEEDED, NOW + 1, 10) == 1
        assert await store.delete([(await get(store, "b")).seq], AUDIT) == [True]
        await requeue(store, "c")
        assert await lease(store) == "c"
        await finish(store, "c", output=b"late")
        assert await settle(store) == 1
        found = [(each.output, each.failure) for each in await subjobs_of(store)]
        assert found == [(Content(b"A"), None), (None, FAILURE), (None, FAILURE)]

    async def test_a_subjob_that_was_retried_still_tells_its_owner(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "a")
        assert await lease(store) == "a"
        await gather(store, "a", "")
        await suspend(store, "a")
        assert await lease(store) == "a"
        await finish(store, "a")
        assert await settle(store) == 1

    async def test_a_success_that_carries_a_claim_tells_the_owner_and_releases_children(
        self, store: SubjobStore
    ) -> None:
        if not isinstance(store, CarriedClaims):
            pytest.skip("the store carries no claims")
        await start_owner(store)
        await gather(store, "o", "ab")
        await store.enqueue_graph([after("z", "b")], NOW)
        leases = await take(store)
        for following in "bz":
            done = [success(each, output=b"out") for each in leases]
            succeeded, claimed = await store.succeed_and_claim(
                done, wanting(), (), machine.resolve, NOW
            )
            assert succeeded.parents
            assert claimed
            leases = claimed.leases
            assert labels_of(leases) == [following]
        assert await settle(store) == 1
        assert [each.output for each in await subjobs_of(store)] == [Content(b"out")] * 2

    async def test_subjobs_are_read_by_range_within_a_budget(self, store: SubjobStore) -> None:
        await start_owner(store)
        await gather(store, "o", "abcd")
        await create(store, "o", [new("s")], name="one", kind=EntryKind.SPAWN)
        assert await lease(store) == "abcds"
        jobs = [await get(store, label) for label in "dcba"]
        done = [Success(job.seq, job.attempt, job.worker_id, b"x" * 100) for job in jobs]
        await store.succeed_many(done, NOW)
        seq = (await get(store, "o")).seq
        ranges = [SubjobRange(seq, 1, 1, 4), SubjobRange(seq, 2, 0, 1), SubjobRange(seq, 3, 0, 1)]
        found = [[each.job_id for each in page] for page in await store.subjobs(ranges, 250)]
        assert found == [[id_of("b"), id_of("c")], [id_of("s")], []]

    async def test_a_failure_counts_against_the_budget_in_bytes(self, store: SubjobStore) -> None:
        await start_owner(store)
        await gather(store, "o", "abc")
        assert await lease(store) == "abc"
        for label in "abc":
            await report(
                store, label, Reason.ABORTED, failure=replace(FAILURE, message="誤" * 1000)
            )
        everything = [SubjobRange((await get(store, "o")).seq, 1, 0, 3)]
        assert [len(page) for page in await store.subjobs(everything, 7000)] == [2]

    async def test_a_spawn_is_done_at_once_and_may_meet_another_job(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await store.enqueue([new("h", unique_key="u")], NOW)
        spawned = await create(store, "o", [new("s", unique_key="u")], kind=EntryKind.SPAWN)
        assert isinstance(spawned, EntryAnswer)
        assert spawned.entry.state is EntryState.DONE
        assert await ends(store) == {"h": State.SCHEDULED}
        await cancel(store, "h")
        assert await store.purge(State.CANCELLED, NOW + 1, 10) == 1
        assert await ends(store) == {"h": None}

    async def test_a_subjob_is_refused_behind_any_of_its_owners_in_an_ordered_key(
        self, store: SubjobStore
    ) -> None:
        await limit(store, ordered=True)
        await start_owner(store, key="top")
        await gather(store, "o", "a", key="middle")
        assert await lease(store) == "a"
        for key in ("top", "middle"):
            refused = await create(store, "a", [new("b", key="other"), new("c", key=key)])
            assert isinstance(refused, Unfit)
            assert (refused.job.id, refused.obstacle) == (id_of("c"), Obstacle.BEHIND_OWNER)
        await gather(store, "a", "b", key="top", queue="elsewhere")
        # Nothing waits for a spawned job, so it simply comes next.
        spawned = await create(store, "o", [new("s", key="top")], name="next", kind=EntryKind.SPAWN)
        assert isinstance(spawned, EntryAnswer)

    async def test_subjobs_go_before_their_owners_in_a_queue_that_becomes_ordered(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store, key="k")
        await gather(store, "o", "a", key="k")
        await suspend(store)
        assert await lease(store) == "a"
        await gather(store, "a", "bc", key="k")
        await suspend(store, "a")
        await store.enqueue([new("z", key="k")], NOW)
        await limit(store, ordered=True, concurrency=1)
        for label in "bcaoz":
            assert await lease(store) == label
            await finish(store, label)
            await settle(store)
