"""FlowControl: turns between keys, limits on each key, and ordered keys."""

import asyncio

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Lease, NewJob, Store, Upkeep
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import (
    FlowStore,
    drain,
    finish,
    limit,
    run,
    run_in_order,
)
from wakeline_stores.conformance.moves import (
    NOW,
    bury,
    cancel,
    new,
    requeue,
    retry,
    success,
    take,
    wanting,
)


def _keyed(labels: str) -> list[NewJob]:
    """A label's first letter is its key, and a dash is none."""
    return [new(label, key=label[0].strip("-")) for label in labels.split()]


class KeyTests(Fixtures):
    @pytest.mark.parametrize("slots", [1, 2, 9])
    async def test_keys_and_unkeyed_jobs_take_turns(self, store: FlowStore, slots: int) -> None:
        await store.enqueue(_keyed("a1 a2 a3 a4 -1 -2 -3 b1 b2"), NOW)
        assert await take(store, wanting(0)) == []
        order = [await run(store, slots) for _ in range(9)]
        assert " ".join(order).strip() == "a1 -1 b1 a2 -2 b2 a3 -3 a4"

    async def test_priority_comes_before_turns(self, store: FlowStore) -> None:
        urgent = [new(label, key="b", priority=1) for label in ("b1", "b2")]
        await store.enqueue([*_keyed("a1"), *urgent, new("top", priority=2)], NOW)
        assert await run(store) == "top b1 b2 a1"

    @pytest.mark.parametrize("lesser_key", ["a", "b", ""])
    async def test_priority_holds_for_claims_that_arrive_out_of_order(
        self, store: FlowStore, lesser_key: str
    ) -> None:
        await store.enqueue([*_keyed("a1 a2 a3 a4"), new("low", key=lesser_key, priority=-1)], NOW)
        order = [await run(store, 1, now=NOW + late) for late in (0.75, 0.25, 0.5, 0.125, 0.25)]
        assert order == ["a1", "a2", "a3", "a4", "low"]

    async def test_a_claim_that_arrives_out_of_order_passes_over_what_is_not_due_for_it(
        self, store: FlowStore
    ) -> None:
        jobs = [*_keyed("a1"), new("a2", key="a", due_at=NOW + 0.5), new("b", key="b", priority=-1)]
        await store.enqueue(jobs, NOW)
        assert await run(store, 1, now=NOW + 0.75) == "a1"
        assert await run(store, now=NOW + 0.25) == "b"
        assert await run(store, now=NOW + 0.75) == "a2"

    async def test_keys_take_turns_in_claims_that_arrive_out_of_order(
        self, store: FlowStore
    ) -> None:
        await store.enqueue(_keyed("a1 a2 a3 b1 b2 b3 -1 -2 -3"), NOW)
        assert await run(store, 3, now=NOW + 0.75) == "a1 b1 -1"
        order = [await run(store, 1, now=NOW + n / 8) for n in range(6)]
        assert " ".join(order) == "a2 b2 -2 a3 b3 -3"

    @pytest.mark.parametrize("tidied", [False, True])
    async def test_a_new_job_gains_its_key_no_turn_in_a_claim_that_arrives_out_of_order(
        self, store: FlowStore, tidied: bool
    ) -> None:
        await store.enqueue(_keyed("a1 a2 a3 b1 b2 b3"), NOW)
        assert await run(store, 2, now=NOW + 0.75) == "a1 b1"
        for n, expected in enumerate(["a2", "b2", "a3", "b3"]):
            await store.enqueue(_keyed(f"a{4 + n}"), NOW + n / 8)
            if tidied and isinstance(store, Upkeep):
                await store.tidy(NOW + n / 8)
            assert await run(store, 1, now=NOW + n / 8) == expected

    async def test_a_freed_key_gains_no_turn_in_a_claim_that_arrives_out_of_order(
        self, store: FlowStore
    ) -> None:
        await limit(store, per_key=2)
        await store.enqueue(_keyed("a1 a2 a3 b1 b2"), NOW)
        assert await run(store, 2, now=NOW + 0.75) == "a1 b1"
        for ended, expected in [("a1", "a2"), ("a2", "b2")]:
            await finish(store, ended)
            assert await run(store, 1, now=NOW + 0.25) == expected

    async def test_a_job_that_is_not_due_gains_its_key_no_turn(self, store: FlowStore) -> None:
        await store.enqueue(_keyed("b1 b2 b3 a1 a2 a3"), NOW)
        assert await run(store, 2, now=NOW + 0.75) == "b1 a1"
        await store.enqueue([new("a9", key="a", name="other", due_at=NOW + 0.5)], NOW)
        assert await run(store, 3, now=NOW + 0.25) == "b2 a2 b3"

    @pytest.mark.parametrize("priority", [0, 1])
    async def test_keys_that_fall_due_between_two_claims_do_not_hinder_the_earlier(
        self, store: FlowStore, priority: int
    ) -> None:
        due = [new(f"a{n}", key="a") for n in range(21)]
        await store.enqueue([*due, new("low", priority=-1)], NOW)
        assert await run(store, 1, now=NOW + 0.75) == "a0"
        later = [new(f"k{n}", key=f"k{n}", priority=priority, due_at=NOW + 0.5) for n in range(30)]
        await store.enqueue(later, NOW + 0.5)
        assert [each.key for each in await take(store, wanting(20), now=NOW + 0.25)] == ["a"] * 20

    async def test_a_key_at_its_limit_holds_up_no_other(self, store: FlowStore) -> None:
        await store.enqueue(_keyed("a1 a2 a3 a4 a5"), NOW)
        assert await run(store, 1) == "a1"
        await limit(store, per_key=2)
        assert await run(store) == "a2"
        await store.enqueue(_keyed("b1 -1 -2 -3"), NOW)
        assert sorted((await run(store)).split()) == ["-1", "-2", "-3", "b1"]
        await finish(store, "a1")
        assert await run(store) == "a3"
        await limit(store, per_key=3)
        assert await run(store) == "a4"
        assert (await store.standing("main", "a"))[2].running == 3

    async def test_order_rules_over_names_priorities_and_due_times(self, store: FlowStore) -> None:
        await limit(store, ordered=True)
        jobs = [new("a", due_at=NOW + 1), new("b", name="other"), new("c", priority=9)]
        await store.enqueue([replace(job, key="k") for job in jobs], NOW)
        assert await run(store) == ""
        await run_in_order(store, "abc", now=NOW + 1)

    async def test_a_retry_keeps_its_place_and_a_requeue_joins_the_end(
        self, store: FlowStore
    ) -> None:
        await limit(store, ordered=True)
        await store.enqueue(_keyed("a1 a2"), NOW)
        assert await run(store) == "a1"
        await retry(store, "a1", NOW + 5)
        assert await run(store) == ""
        assert await run(store, now=NOW + 5) == "a1"
        await bury(store, "a1")
        await requeue(store, "a1")
        await store.enqueue(_keyed("a3"), NOW)
        await run_in_order(store, ("a2", "a1", "a3"), now=NOW + 5)

    async def test_cancelling_a_head_that_is_not_due_lets_the_next_start(
        self, store: FlowStore
    ) -> None:
        await limit(store, ordered=True)
        await store.enqueue([new("a1", key="a", due_at=NOW + 999), *_keyed("a2")], NOW)
        assert await run(store) == ""
        await cancel(store, "a1")
        assert await run(store) == "a2"

    async def test_racing_producers_and_workers_keep_each_key_in_order(
        self, store: FlowStore, peer: FlowStore
    ) -> None:
        await limit(store, ordered=True)
        started: list[Lease] = []
        running: set[str] = set()

        async def produce(own: Store, name: str) -> None:
            for n in range(12):
                await own.enqueue([new(f"{name}{n}", name=name, key=f"{n % 2}")], NOW)

        async def work(own: Store) -> None:
            while len(started) < 24:
                for lease in await drain(own, 1):
                    assert lease.key not in running
                    running.add(lease.key)
                    started.append(lease)
                    await own.load(seqs=[lease.seq])
                    running.remove(lease.key)
                    assert await own.succeed(success(lease), NOW)
                await asyncio.sleep(0)

        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            for own, name in ((store, "job"), (peer, "other")):
                group.create_task(produce(own, name))
                group.create_task(work(own))
        for key in "01":
            seqs = [lease.seq for lease in started if lease.key == key]
            assert seqs == sorted(seqs)
