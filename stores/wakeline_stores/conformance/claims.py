"""LeaseStore: which jobs are due, and which a claim gets."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Claimed, Declaration, Lease, Retry, State, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    BOTH,
    LEASE,
    NOW,
    RETRY,
    beat,
    get,
    labels_of,
    new,
    retried,
    retry,
    start,
    take,
    wanting,
)


class ClaimTests(Fixtures):
    async def test_due_gives_each_queues_earliest_scheduled_job_of_these_names(
        self, store: Store
    ) -> None:
        await start(store, "leased", due_at=NOW - 9)
        jobs = [
            new("a", due_at=NOW + 5, priority=1),
            new("b", due_at=NOW + 3),
            new("c", due_at=NOW + 1, name="other"),
            new("d", due_at=NOW - 1, queue="second"),
            new("e", name="unasked", queue="third"),
        ]
        await store.enqueue(jobs, NOW)
        assert await store.due(["job"]) == {"main": NOW + 3, "second": NOW - 1}
        assert await store.due(["job", "other"]) == {"main": NOW + 1, "second": NOW - 1}
        assert await store.due(["absent"]) == {}

    async def test_a_claim_leases_the_job_to_its_worker(self, store: Store) -> None:
        await store.enqueue([new("a", key="k", payload=b"in")], NOW)
        job = await get(store, "a")
        held = (job.seq, 1, "worker", job.id, "job", "main", "k")
        lease = Lease(*held, b"in", "", "", timeout=None, checkpoint=None, due_at=NOW)
        told_more = replace(lease, enqueued_at=NOW, attempts_left=RETRY.attempts)
        assert await take(store, now=NOW + 2) in ([lease], [told_more])
        assert await get(store, "a") == replace(
            job,
            state=State.LEASED,
            attempt=1,
            worker_id="worker",
            started_at=NOW + 2,
            expires_at=NOW + 2 + LEASE,
            retry=RETRY,
        )
        assert await take(store, now=NOW + 999) == []

    async def test_a_lease_that_has_its_enqueue_time_has_its_tags_and_attempts_left_too(
        self, store: Store
    ) -> None:
        own = Retry(attempts=1_000_000, backoff=0.0, max_backoff=0.5)
        await store.enqueue([new("a", tags=("x", 'é"\\')), new("b", retry=own)], NOW - 5)
        for failures, then in pairwise((0, 0, 2, 0, 0)):
            leases = await take(store, wanting(2))
            given = [(each.enqueued_at, each.tags, each.attempts_left) for each in leases]
            assert given in (
                [(None, (), 0)] * 2,
                [
                    (NOW - 5, ("x", 'é"\\'), RETRY.attempts - failures),
                    (NOW - 5, (), own.attempts - failures),
                ],
            )
            for label in "ab":
                change = retried(await get(store, label))
                spent = replace(change.after, failures=then)
                assert await store.apply([replace(change, after=spent)], NOW) == [True]

    async def test_jobs_go_to_slots_by_priority_then_due_time_then_seq(self, store: Store) -> None:
        jobs = [
            new("f", priority=-1, due_at=NOW - 9),
            new("c", name="other"),
            new("d"),
            new("e", name="other"),
            new("b", due_at=NOW - 1),
            new("a", priority=7, name="other"),
        ]
        await store.enqueue(jobs, NOW)
        first = await take(store, wanting(slots=["z", "x", "z", "y"], declarations=BOTH))
        assert labels_of(first) == list("abcd")
        assert [each.worker_id for each in first] == list("zxzy")
        assert labels_of(await take(store, wanting(9, declarations=BOTH))) == ["e", "f"]

    async def test_a_claim_passes_over_other_queues_other_names_and_later_jobs(
        self, store: Store
    ) -> None:
        others = [
            new("a", priority=1, queue="other"),
            new("b", priority=1, name="other"),
            new("c", priority=1, due_at=NOW + 1),
        ]
        await store.enqueue([*others, new("d")], NOW)
        assert labels_of(await take(store)) == ["d"]
        assert await take(store) == []

    @pytest.mark.parametrize("due_at", [NOW, 4 * NOW], ids=["past", "future"])
    async def test_a_job_is_due_by_the_callers_clock_alone(
        self, store: Store, due_at: float
    ) -> None:
        await store.enqueue([new("a", due_at=due_at)], NOW - 9)
        assert await take(store, now=due_at - 0.125) == []
        assert len(await take(store, now=due_at)) == 1

    async def test_next_due_is_never_later_than_the_next_job(self, store: Store) -> None:
        await store.enqueue([new("other", name="other")], NOW)
        assert await store.claim(wanting(), NOW) == Claimed([], None)
        await store.enqueue([new("a"), new("b"), new("c", due_at=NOW + 9, priority=1)], NOW)
        for count, latest in ((1, NOW), (5, NOW + 9), (5, NOW + 9)):
            next_due = (await store.claim(wanting(count), NOW)).next_due
            assert next_due is not None
            assert next_due <= latest

    async def test_a_jobs_own_policy_comes_before_the_declared_one(self, store: Store) -> None:
        own = Retry(9, 0.5, 2.0)
        await store.enqueue([new("a", retry=own, timeout=2.0), new("b")], NOW)
        leases = await take(store, wanting(2, declarations=(Declaration("job", RETRY, 5.0),)))
        assert [each.timeout for each in leases] == [2.0, 5.0]
        a, b = await get(store, "a"), await get(store, "b")
        assert (a.retry, a.timeout_at, b.retry, b.timeout_at) == (own, NOW + 2, RETRY, NOW + 5)

        await store.apply([retried(a), retried(b)], NOW)
        newer = Retry(1, 0.0, 0.0)
        leases = await take(store, wanting(2, declarations=(Declaration("job", newer),)))
        assert [(each.attempt, each.timeout) for each in leases] == [(2, 2.0), (2, None)]
        assert [(await get(store, label)).retry for label in "ab"] == [own, newer]

    async def test_a_claim_stops_after_the_job_that_fills_its_bytes(self, store: Store) -> None:
        lease = await start(store, "a", payload=bytes(10))
        await store.renew([beat(lease, checkpoint=bytes(90))], LEASE, NOW)
        await retry(store, "a")
        await store.enqueue([new(label, payload=bytes(100)) for label in "bcdef"], NOW)
        for max_bytes, expected in ((200, "ab"), (1, "c"), (101, "de")):
            claimed = await store.claim(wanting(9, max_bytes=max_bytes), NOW)
            assert "".join(labels_of(claimed.leases)) == expected
            assert claimed.next_due is not None
            assert claimed.next_due <= NOW
