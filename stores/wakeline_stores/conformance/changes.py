"""JobStore: `apply`, the compare-and-set behind every move that the core decides."""

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Progress, Reason, State, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    FAILURE,
    LEASE,
    NOW,
    asked_to_stop,
    beat,
    cancelled,
    get,
    id_of,
    labels_of,
    move,
    new,
    read_on,
    retried,
    start,
    success,
    take,
    tallies,
)


class ChangeTests(Fixtures):
    @pytest.mark.parametrize(
        ("state", "reason"),
        [
            (State.SCHEDULED, Reason.FAILED),
            (State.DEAD_LETTERED, Reason.ABORTED),
            (State.QUARANTINED, Reason.UNDECODABLE),
            (State.CANCELLED, Reason.CANCELLED),
        ],
    )
    async def test_a_change_makes_the_job_its_after(
        self, store: Store, state: State, reason: Reason
    ) -> None:
        await start(store, timeout=5.0)
        change = move(await get(store, "a"), state, reason, NOW + 7, FAILURE)
        after = replace(change.after, failures=2, expiries=3, receipt="1 failed worker")
        assert await store.apply([replace(change, after=after)], NOW + 7) == [True]
        assert await get(store, "a") == after
        assert await tallies(store) == {state: 1}
        assert await store.expired(NOW + 999, 10) == []
        assert len(await take(store, now=NOW + 7)) == (state is State.SCHEDULED)

    async def test_each_change_of_a_batch_is_judged_alone(self, store: Store) -> None:
        await store.enqueue([new("a"), new("b"), new("c")], NOW)
        a, b, c = [await get(store, label) for label in "abc"]
        await take(store)
        absent = replace(a, id=id_of("absent"), seq=c.seq + 1000)
        changes = [cancelled(job) for job in (c, a, absent, b, c)]
        assert await store.apply(changes, NOW) == [True, False, False, True, False]
        assert await tallies(store) == {State.LEASED: 1, State.CANCELLED: 2}
        assert sorted(labels_of(await read_on(store, 4))) == ["b", "c"]

    async def test_a_change_fails_on_another_revision_or_attempt(self, store: Store) -> None:
        await start(store)
        stale = await get(store, "a")
        await store.apply([asked_to_stop(stale)], NOW)
        job = await get(store, "a")
        assert await store.apply([retried(stale)], NOW) == [False]
        assert await store.apply([retried(replace(job, attempt=2))], NOW) == [False]
        assert await get(store, "a") == job

    async def test_a_renewal_stops_only_a_change_that_is_unless_renewed(self, store: Store) -> None:
        a, b = await start(store, "a"), await start(store, "b")
        await start(store, "c")
        changes = [
            replace(retried(await get(store, label)), unless_renewed=label != "b")
            for label in "abc"
        ]
        await store.renew([beat(a), beat(b)], LEASE, NOW + 1)
        assert await store.apply(changes, NOW + 1) == [False, True, True]

    async def test_a_change_leaves_progress_and_checkpoint_alone(self, store: Store) -> None:
        lease = await start(store)
        change = retried(await get(store, "a"))
        await store.renew([beat(lease, progress=Progress(0.5), checkpoint=b"half")], LEASE, NOW)
        assert await store.apply([change], NOW) == [True]
        assert (await get(store, "a")).progress == Progress(0.5)
        assert [each.checkpoint for each in await take(store)] == [b"half"]

    async def test_a_request_to_stop_keeps_the_lease_as_it_then_stands(self, store: Store) -> None:
        lease = await start(store)
        change = asked_to_stop(await get(store, "a"))
        await store.renew([beat(lease)], LEASE, NOW + 5)
        assert await store.apply([change], NOW + 5) == [True]
        assert await get(store, "a") == replace(change.after, expires_at=NOW + 5 + LEASE)
        assert len(await read_on(store)) == 2
        reasons = [each.reason for each in await store.timeline(id_of("a"), 10)]
        assert reasons[:2] == [Reason.ENQUEUED, Reason.CLAIMED]
        assert reasons[2:] in ([], [Reason.CANCEL_REQUESTED])  # A store need not record it.
        assert await store.succeed(success(lease), NOW + 6)
        assert not (await get(store, "a")).cancel_requested
