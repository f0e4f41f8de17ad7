"""Subjobs: how they follow their owner's cancel, requeue and purge."""

from wakeline_broker.contract import EntryKind, EntryState, Reason, State, SubjobRange
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import finish, limit, states
from wakeline_stores.conformance.moves import (
    AUDIT,
    FAILURE,
    NOW,
    cancel,
    cancelled,
    get,
    new,
    requeue,
)
from wakeline_stores.conformance.subjob_moves import (
    SubjobStore,
    abort,
    ask_to_cancel,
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

SUCCEEDED, CANCELLED, SCHEDULED = State.SUCCEEDED, State.CANCELLED, State.SCHEDULED


async def _fail_in_part(store: SubjobStore, **fields: str) -> None:
    """Of the subjobs of o, a succeeds, and b and c fail. The owner is left leased."""
    await start_owner(store, **fields)
    await gather(store, "o", "abc", **fields)
    assert await lease(store) == "abc"
    await finish(store, "a")
    for label in "bc":
        await abort(store, label)
    assert await settle(store) == 1


class SubjobOwnerTests(Fixtures):
    async def test_a_cancel_goes_down_through_gathers_and_a_requeue_undoes_it(
        self, store: SubjobStore, peer: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "ab")
        await suspend(store)
        assert await lease(store) == "ab"
        await finish(store, "a")
        await gather(store, "b", "cd")
        await create(store, "b", [new("s", queue="aside")], name="one", kind=EntryKind.SPAWN)
        await suspend(store, "b")

        await ask_to_cancel(store, "o")
        await settle(peer, batch=1)
        assert await states(store, "oabcds") == [CANCELLED, SUCCEEDED, *[CANCELLED] * 3, SCHEDULED]

        await requeue(store, "o")
        await settle(peer, batch=1)
        assert await lease(store) == "bcdo"
        assert [(await entry_of(store, each)).subjobs_left for each in "ob"] == [1, 2]
        for label in "cdb":
            await finish(store, label)
        assert await settle(store) == 2
        assert await ends(store) == {"a": SUCCEEDED, "b": SUCCEEDED}

    async def test_subjobs_that_a_bulk_cancel_reaches_first_come_back_with_their_owner(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "ab")
        await suspend(store)
        first_batch = [cancelled(await get(store, label)) for label in "oa"]
        assert await store.apply(first_batch, NOW) == [True, True]
        await cancel(store, "b")
        await settle(store)
        await requeue(store, "o", "a")
        await settle(store)
        assert await lease(store) == "abo"
        assert (await entry_of(store)).subjobs_left == 2

    async def test_a_subjob_that_stops_only_after_its_owners_requeue_comes_back(
        self, store: SubjobStore
    ) -> None:
        await start_owner(store)
        await gather(store, "o", "a")
        assert await lease(store) == "a"
        await ask_to_cancel(store, "o")
        await settle(store)
        assert (await get(store, "a")).cancel_requested
        await report(store, "o", Reason.CANCELLED)
        await requeue(store, "o")
        await settle(store)
        await report(store, "a", Reason.CANCELLED)
        assert await settle(store) == 0
        assert await lease(store) == "ao"
        await abort(store, "a")
        assert await settle(store) == 1
        assert await ends(store) == {"a": State.DEAD_LETTERED}

    async def test_a_requeue_brings_back_the_failed_subjobs_of_the_gather_that_ended_the_job(
        self, store: SubjobStore
    ) -> None:
        await _fail_in_part(store, key="k")
        await abort(store, "o", failed_entry=1)
        assert await store.purge(State.DEAD_LETTERED, NOW, 10) == 0
        await requeue(store, "c")  # By hand, and it succeeds before its owner is requeued.
        assert await lease(store) == "c"
        await finish(store, "c")
        assert await store.purge(SUCCEEDED, NOW + 1, 10) == 1  # The owner lacks only c's output.
        await limit(store, ordered=True)

        await requeue(store, "o")
        assert (await entry_of(store)).state is EntryState.WAITING
        assert await settle(store) == 0
        assert await lease(store) == "b"
        await finish(store, "b")
        assert await settle(store) == 1
        assert await lease(store) == "o"
        assert await ends(store) == dict.fromkeys("abc", SUCCEEDED)

    async def test_a_requeue_leaves_the_failures_that_did_not_end_the_job(
        self, store: SubjobStore
    ) -> None:
        await _fail_in_part(store)
        await abort(store, "o")
        await requeue(store, "o")
        await settle(store)
        assert await lease(store) == "o"
        assert (await entry_of(store)).state is EntryState.DONE

    async def test_the_failure_of_a_deleted_subjob_stands_after_a_requeue(
        self, store: SubjobStore
    ) -> None:
        await _fail_in_part(store)
        await abort(store, "o", failed_entry=1)
        assert await store.delete([(await get(store, "b")).seq], AUDIT) == [True]
        await requeue(store, "o")
        await settle(store)
        assert await lease(store) == "co"
        await finish(store, "c")
        assert await settle(store) == 1
        assert [each.failure for each in await subjobs_of(store)] == [None, FAILURE, None]

    async def test_a_job_that_starts_over_makes_new_subjobs_and_drops_the_old(
        self, store: SubjobStore
    ) -> None:
        await _fail_in_part(store)
        await create(store, "o", [new("u"), new("v")], name="undo", after_failure=1)
        assert await lease(store) == "uv"
        await finish(store, "u")
        await abort(store, "o", failed_entry=1)
        await requeue(store, "o")
        assert await lease(store) == "o"
        await gather(store, "o", "x")
        await gather(store, "o", "y", "undo")
        assert await settle(store) == 0
        assert await lease(store) == "xy"
        assert await ends(store) == {"x": State.LEASED}
        assert (await get(store, "v")).cancel_requested

    async def test_failed_subjobs_are_kept_for_their_owner_and_its_copies_go_with_it(
        self, store: SubjobStore
    ) -> None:
        await _fail_in_part(store)
        everything = [SubjobRange((await get(store, "o")).seq, 1, 0, 3)]
        assert await store.purge(State.DEAD_LETTERED, NOW + 1, 10) == 0
        await ask_to_cancel(store, "o")
        await report(store, "o", Reason.CANCELLED)
        assert await store.purge(CANCELLED, NOW + 1, 10) == 1
        assert await store.subjobs(everything, 2**30) == [[]]
        assert await store.purge(State.DEAD_LETTERED, NOW + 1, 10) == 2
