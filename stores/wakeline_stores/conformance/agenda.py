"""Agenda: where work can start, before and after a review."""

import asyncio
import math
from collections.abc import Collection
from typing import Protocol, runtime_checkable

from wakeline_broker.contract import Agenda, FlowControl, Rate, Store
from wakeline_broker.core import flow
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import FlowStore, finish, limit, run
from wakeline_stores.conformance.moves import BOTH, NOW, cancel, new, retry
from wakeline_stores.conformance.walk import Walk


@runtime_checkable
class FlowAndAgenda(FlowControl, Agenda, Protocol): ...


class _AgendaStore(Store, Agenda, Protocol): ...


class _FlowStore(FlowStore, Agenda, Protocol): ...


async def _start_times(
    store: Agenda, queues: Collection[str] = (), until: float = math.inf
) -> dict[str, float]:
    """Those for the name "job". A review must not change them."""
    before = await store.start_times(["job"], queues, flow, NOW, until)
    await store.review(flow, NOW)
    after = await store.start_times(["job"], queues, flow, NOW, until)
    assert before == after or until < math.inf
    return after


class AgendaTests(Fixtures):
    async def test_start_times_give_each_queues_earliest_job_of_these_names(
        self, store: _AgendaStore
    ) -> None:
        jobs = [
            new("a", due_at=NOW + 5, priority=1),
            new("b", due_at=NOW + 3),
            new("c", due_at=NOW + 1, name="other"),
            new("d", due_at=NOW - 1, queue="second"),
            new("e", name="other", queue="third"),
        ]
        await store.enqueue(jobs, NOW)
        assert await _start_times(store, ["second", "third"]) == {"second": NOW - 1}
        assert await _start_times(store) == {"main": NOW + 3, "second": NOW - 1}
        await cancel(store, "b")
        await cancel(store, "d")
        assert await _start_times(store) == {"main": NOW + 5}

    async def test_start_times_reach_the_first_time_after_the_one_asked_for(
        self, store: _AgendaStore
    ) -> None:
        await store.enqueue(
            [new(q, queue=q, due_at=NOW + n) for n, q in enumerate("abcde", 1)], NOW
        )
        found = await _start_times(store, until=NOW + 2)
        assert found.items() >= {"a": NOW + 1, "b": NOW + 2, "c": NOW + 3}.items()
        await cancel(store, "c")
        assert (await store.start_times(["job"], (), flow, NOW, NOW + 2))["d"] == NOW + 4

    async def test_reviews_that_race_with_enqueues_lose_no_start_time(
        self, store: _AgendaStore, peer: _AgendaStore
    ) -> None:
        async def review(reviewer: Agenda) -> None:
            while not enqueues.done():
                await reviewer.review(flow, NOW)
                await asyncio.sleep(0)

        async def enqueue_ever_earlier(queue: str) -> None:
            for n in range(25):
                await store.enqueue([new(f"{queue}{n}", queue=queue, due_at=NOW - n)], NOW)
                assert (await peer.start_times(["job"], (), flow, NOW, NOW))[queue] == NOW - n

        enqueues = asyncio.gather(*map(enqueue_ever_earlier, "ab"))
        await asyncio.gather(enqueues, review(store), review(peer))
        assert [count.jobs for count in await store.counts()] == [25, 25]


class FlowAgendaTests(Fixtures):
    async def test_a_queue_opens_when_its_pause_and_its_rate_allow(self, store: _FlowStore) -> None:
        await limit(store, rate=Rate(1, 100))
        await store.enqueue([new("a"), new("b")], NOW)
        assert await run(store) == "a"
        assert await _start_times(store) == {"main": NOW + 100}
        for pause, opens in ((50, 100), (200, 200)):
            await limit(store, NOW + pause, rate=Rate(1, 100))
            assert await _start_times(store) == {"main": NOW + opens}
        await limit(store)
        assert await _start_times(store) == {"main": NOW}

    async def test_a_queue_at_its_concurrency_is_closed_until_a_job_ends(
        self, store: _FlowStore
    ) -> None:
        await limit(store, concurrency=1)
        await store.enqueue([new("a", name="other"), new("b")], NOW)
        assert await run(store) == "a"
        assert await _start_times(store) == {}
        await finish(store, "a")
        assert await _start_times(store) == {"main": NOW}

    async def test_an_ordered_key_opens_with_its_retry(self, store: _FlowStore) -> None:
        await limit(store, ordered=True)
        await store.enqueue([new("a", key="k"), new("b", key="k")], NOW)
        assert await run(store) == "a"
        assert await _start_times(store) == {}
        await retry(store, "a", NOW + 60)
        await store.review(flow, NOW)
        assert await run(store) == ""
        assert await _start_times(store) == {"main": NOW + 60}

    async def test_on_a_random_walk_start_times_are_never_late_nor_early_after_a_claim(
        self, store: _FlowStore, seed: int = 7
    ) -> None:
        walk = Walk(store, seed)
        for step in walk.steps(250):
            await step()
            if exhausted := walk.random.random() < 0.2:
                await store.review(flow, walk.now)
                await walk.claim(999, BOTH)
            if walk.random.random() < 0.7:
                await store.review(flow, walk.now)
            for name in ("job", "other"):
                found = await store.start_times([name], (), flow, walk.now, walk.now)
                is_open = found.get("main", math.inf) <= walk.now
                may_start = any(job.name == name and walk.may_start(job) for job in walk.waiting)
                assert is_open or not may_start, "a job that may start is not on the agenda"
                assert not (is_open and exhausted), "a queue with nothing to start stays open"
