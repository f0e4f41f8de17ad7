"""LeaseStore: renewal, success and expiry, behind the fence."""

from typing import Any

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Content, LeaseStatus, Origin, Progress, Reason, State, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    LARGEST,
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
    retry,
    start,
    success,
    take,
    wanting,
)


class LeaseTests(Fixtures):
    async def test_a_renewal_extends_the_lease_and_keeps_what_it_does_not_carry(
        self, store: Store
    ) -> None:
        lease, progress = await start(store), Progress(0.25, "a 'quarter'")
        await store.renew([beat(lease, progress=progress, checkpoint=LARGEST)], LEASE, NOW + 1)
        assert await store.renew([beat(lease)], 7.0, NOW + 2) == [LeaseStatus.RENEWED]
        job = await get(store, "a")
        assert (job.expires_at, job.progress, job.revision) == (NOW + 9, progress, 0)
        await store.apply([retried(job)], NOW)
        [lease] = await take(store)
        assert Content(lease.checkpoint or b"") == Content(LARGEST)

        await store.renew([beat(lease, checkpoint=b"")], LEASE, NOW)
        await retry(store, "a")
        assert [each.checkpoint for each in await take(store)] == [b""]

    async def test_a_renewal_tells_of_a_cancel_or_a_timeout_in_batch_order(
        self, store: Store
    ) -> None:
        a = await start(store, "a", timeout=5.0)
        b = await start(store, "b", timeout=5.0)
        c = await start(store, "c", timeout=6.0)
        await store.apply([asked_to_stop(await get(store, "a"))], NOW)
        beats = [beat(c), beat(c, attempt=2), beat(a), beat(b)]
        assert await store.renew(beats, LEASE, NOW + 5) == [
            LeaseStatus.RENEWED,
            LeaseStatus.LOST,
            LeaseStatus.CANCEL,
            LeaseStatus.TIMEOUT,
        ]

    async def test_renewals_end_one_lease_after_the_timeout(self, store: Store) -> None:
        await store.renew([beat(await start(store, timeout=5.0))], LEASE, NOW + 20)
        assert (await get(store, "a")).expires_at == NOW + 5 + LEASE

    async def test_a_lease_past_its_expiry_passes_until_it_is_taken_away(
        self, store: Store
    ) -> None:
        a, b = await start(store, "a"), await start(store, "b")
        assert len(await store.expired(NOW + 999, 10)) == 2
        assert await store.renew([beat(a)], LEASE, NOW + 999) == [LeaseStatus.RENEWED]
        assert await store.succeed(success(b), NOW + 999)

    async def test_a_success_ends_the_job_once(self, store: Store) -> None:
        lease = await start(store, timeout=5.0)
        job = await get(store, "a")
        assert await store.succeed(success(lease, output=b"first"), NOW + 3)
        assert not await store.succeed(success(lease, output=b"second"), NOW + 4)
        assert await store.renew([beat(lease)], LEASE, NOW + 4) == [LeaseStatus.LOST]
        ended = move(job, State.SUCCEEDED, Reason.SUCCEEDED, NOW + 3).after
        assert await get(store, "a") == replace(ended, revision=job.revision)
        assert await store.content(id_of("a"), "output") == Content(b"first")

    @pytest.mark.parametrize(
        "wrong",
        [{"seq": 2**62}, {"attempt": 1}, {"attempt": 3}, {"worker_id": "another"}],
        ids=["seq", "older_attempt", "newer_attempt", "worker"],
    )
    async def test_the_fence_turns_away_all_but_the_holder(
        self, store: Store, wrong: dict[str, Any]
    ) -> None:
        await start(store)
        await retry(store, "a")
        [lease] = await take(store)
        job, feed = await get(store, "a"), await read_on(store)
        stale = beat(lease, progress=Progress(1), checkpoint=b"stale", **wrong)
        assert await store.renew([stale], LEASE, NOW + 1) == [LeaseStatus.LOST]
        assert not await store.succeed(success(lease, **wrong), NOW + 1)
        assert (await store.succeed_many([success(lease, **wrong)], NOW + 1)).recorded == [False]
        assert (await get(store, "a"), await read_on(store)) == (job, feed)
        await store.apply([retried(job)], NOW)
        assert [each.checkpoint for each in await take(store)] == [None]

    @pytest.mark.parametrize("state", [State.SCHEDULED, State.CANCELLED])
    async def test_the_fence_turns_away_a_lease_that_a_change_took(
        self, store: Store, state: State
    ) -> None:
        lease = await start(store)
        job = await get(store, "a")
        await store.apply([retried(job) if state is State.SCHEDULED else cancelled(job)], NOW)
        assert await store.renew([beat(lease)], LEASE, NOW) == [LeaseStatus.LOST]
        assert not await store.succeed(success(lease), NOW)
        assert (await get(store, "a")).state is state

    async def test_a_batch_of_successes_keeps_the_fence_for_each(self, store: Store) -> None:
        a, b, c = [await start(store, label) for label in "abc"]
        batch = [
            success(c, output=b"c"),
            success(a, worker_id="another", output=b"stale"),
            success(b, attempt=2),
            success(a, output=b"a"),
            success(c, output=b"again"),
        ]
        assert (await store.succeed_many(batch, NOW)).recorded == [True, False, False, True, False]
        outputs = [await store.content(id_of(label), "output") for label in "abc"]
        assert outputs == [Content(b"a"), None, Content(b"c")]
        assert sorted(labels_of(await read_on(store, 6))) == ["a", "c"]

    async def test_expired_gives_up_to_a_limit_of_the_leases_that_ran_out(
        self, store: Store
    ) -> None:
        _, _, renewed, done = [await start(store, label) for label in "abcd"]
        await store.renew([beat(renewed)], LEASE, NOW + 1)
        await store.succeed(success(done), NOW)
        assert await store.expired(NOW + LEASE - 0.125, 10) == []
        assert len(await store.expired(NOW + LEASE, 1)) == 1
        jobs = sorted(await store.expired(NOW + LEASE, 10), key=lambda job: job.seq)
        assert jobs == [await get(store, "a"), await get(store, "b")]

    async def test_a_batch_of_successes_says_when_the_recorded_ones_started(
        self, store: Store
    ) -> None:
        await store.enqueue([new(label) for label in "abcd"], NOW)
        a, b, c = await take(store, wanting(3))
        [d] = await take(store, now=NOW + 1)
        batch = [success(a), success(b), success(c, worker_id="other"), success(d)]
        runs = (await store.succeed_many(batch, NOW + 2)).runs
        starts = [(run.queue, run.name, run.started_at) for run in runs for _ in range(run.jobs)]
        assert sorted(starts) == [("main", "job", at) for at in (NOW, NOW, NOW + 1)]

    async def test_a_job_and_its_lease_keep_the_headers(self, store: Store) -> None:
        origin = Origin(headers=(("a", '"\\é'), ("traceparent", "")))
        assert (await start(store, origin=origin)).origin == origin
        assert (await get(store, "a")).origin == origin
