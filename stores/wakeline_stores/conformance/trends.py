"""Trends: buckets of time that every broker adds to."""

import asyncio
from typing import Protocol

from wakeline_broker.contract import Activity, Bucket, HistoryPolicy, Store, Trends
from wakeline_stores.conformance.fixtures import Fixtures, OpenStore
from wakeline_stores.conformance.moves import NOW


class _Store(Store, Trends, Protocol): ...


_BUCKET = Bucket(10, "mail", "send", 100)


class TrendTests(Fixtures):
    async def test_additions_are_summed_and_the_longest_times_kept(self, store: _Store) -> None:
        await store.add_activity("a", 1, {_BUCKET: Activity(1, 2, 3, 4.5, 4, 5, 6.5, 2)}, NOW)
        await store.add_activity("b", 1, {_BUCKET: Activity(2**40, 1, 1, 1, 1, 1, 3, 3)}, NOW)
        assert await store.activity(10, ["mail"], "send", 0) == {
            100: Activity(2**40 + 1, 3, 4, 5.5, 4, 6, 9.5, 3)
        }

    async def test_only_the_buckets_asked_for_are_summed(self, store: _Store) -> None:
        buckets = [
            _BUCKET,
            _BUCKET._replace(queue="post"),
            _BUCKET._replace(start=110),
            _BUCKET._replace(start=90),
            _BUCKET._replace(step=20),
            _BUCKET._replace(queue=""),
            _BUCKET._replace(name=""),
        ]
        added = {bucket: Activity(2**n, longest_run=n) for n, bucket in enumerate(buckets)}
        await store.add_activity("a", 1, added, NOW)
        assert await store.activity(10, ["mail", "post"], "send", 100) == {
            100: Activity(3, longest_run=1),
            110: added[buckets[2]],
        }
        assert await store.activity(10, [""], "send", 0) == {100: added[buckets[5]]}
        assert await store.activity(10, ["mail"], "", 0) == {100: added[buckets[6]]}
        assert await store.activity(10, [], "send", 0) == {}

    async def test_an_addition_that_is_sent_again_counts_once(
        self, store: _Store, peer: _Store
    ) -> None:
        one = {_BUCKET: Activity(1)}
        await asyncio.gather(*(each.add_activity("a", 1, one, NOW) for each in [store, peer] * 2))
        for writer, number in (("a", 2), ("b", 1), ("a", 2), ("a", 1)):
            await store.add_activity(writer, number, one, NOW + 86400)
        assert await store.activity(10, ["mail"], "send", 0) == {100: Activity(3)}

    async def test_brokers_that_add_at_once_lose_nothing(self, store: _Store, peer: _Store) -> None:
        queues = [f"queue {n}" for n in range(50)]

        async def add(each: _Store, writer: str, order: list[str]) -> None:
            added = {_BUCKET._replace(queue=queue): Activity(1) for queue in order}
            for number in range(1, 6):
                await each.add_activity(writer, number, added, NOW)

        await asyncio.gather(add(store, "a", queues), add(peer, "b", queues[::-1]))
        assert await store.activity(10, queues, "send", 0) == {100: Activity(500)}

    async def test_old_buckets_are_trimmed_one_step_at_a_time(self, store: _Store) -> None:
        buckets = [Bucket(step, "", "", start) for step in (10, 20) for start in (0, 20, 40, 60)]
        await store.add_activity("a", 1, dict.fromkeys(buckets, Activity(1)), NOW)
        assert [await store.trim_activity(10, 60.0, 2) for _ in range(3)] == [2, 1, 0]
        assert list(await store.activity(10, [""], "", 0)) == [60]
        assert len(await store.activity(20, [""], "", 0)) == 4

    async def test_trends_are_kept_with_history_off(self, open_store: OpenStore) -> None:
        store = open_store(HistoryPolicy.OFF)
        assert isinstance(store, Trends)
        await store.add_activity("a", 1, {_BUCKET: Activity(1)}, NOW)
        assert await store.activity(10, ["mail"], "send", 0) == {100: Activity(1)}
