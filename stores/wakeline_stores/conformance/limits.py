"""FlowControl: pauses, and limits on a whole queue."""

import asyncio
from typing import Any

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Limits, Queue, Rate
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import FlowStore, drain, finish, limit, run
from wakeline_stores.conformance.moves import AUDIT, NOW, audited, bury, new, retry, wanting


class LimitTests(Fixtures):
    async def test_only_a_queues_next_revision_is_saved(
        self, store: FlowStore, peer: FlowStore
    ) -> None:
        queue = Queue("main", 1, Limits(2, Rate(3, 1.5, 4)), Limits(0, None, 1, False), NOW)
        assert not await store.save_queue(replace(queue, revision=2), AUDIT)
        saves = [each.save_queue(queue, AUDIT) for each in (store, peer, store)]
        assert sum(await asyncio.gather(*saves)) == 1
        assert await store.queues() == await store.queues("main") == [queue]
        assert await store.queues("absent") == []
        assert await audited(store) == [1]

    @pytest.mark.parametrize("key", ["", "k"])
    async def test_a_pause_holds_its_own_queue_until_its_end(
        self, store: FlowStore, key: str
    ) -> None:
        await store.enqueue([new("a", key=key), new("b", queue="other")], NOW)
        await limit(store, paused_until=NOW + 5)
        claimed = await store.claim(wanting(), NOW)
        assert (claimed.leases, claimed.next_due) == ([], NOW + 5)
        assert await run(store, queue="other") == "b"
        assert await run(store, now=NOW + 5) == "a"

    @pytest.mark.parametrize("key", ["", "k"])
    async def test_a_limit_counts_earlier_leases_and_any_ending_makes_room(
        self, store: FlowStore, key: str
    ) -> None:
        await store.enqueue([new(label, key=key) for label in "abcdefg"], NOW)
        assert await run(store, 3) == "a b c"
        await limit(store, concurrency=2)
        assert (await store.standing("main", key))[1] == 3
        assert list((await finish(store, "a")).freed) == ["main"]
        assert await run(store) == ""
        await bury(store, "b")
        assert await run(store) == "d"
        await retry(store, "c", NOW + 9)
        assert await run(store) == "e"
        await limit(store)
        assert await run(store) == "f g"

    async def test_a_rate_allows_its_burst_and_then_its_pace(self, store: FlowStore) -> None:
        await limit(store, rate=Rate(1, 2.0, burst=2))
        await store.enqueue([new(label) for label in "abcdefg"], NOW)
        claimed = await store.claim(wanting(9), NOW)
        assert (len(claimed.leases), claimed.next_due) == (2, NOW + 2)
        assert await run(store, now=NOW + 1) == ""
        assert await run(store, now=NOW + 2) == "c"
        assert await run(store, now=NOW) == "", "a slow clock earned tokens"
        assert await run(store, now=NOW + 999) == "d e"

    @pytest.mark.parametrize(
        ("limits", "keys", "most"),
        [
            ({"concurrency": 5}, [""], 5),
            ({"rate": Rate(1, 9.0, burst=5)}, ["", "k"], 5),
            ({"per_key": 2}, ["k", "l"], 4),
        ],
        ids=["concurrency", "rate", "per_key"],
    )
    async def test_racing_claims_stay_within_a_limit(
        self, store: FlowStore, peer: FlowStore, limits: dict[str, Any], keys: list[str], most: int
    ) -> None:
        await limit(store, **limits)
        await store.enqueue([new(f"{n}", key=keys[n % len(keys)]) for n in range(30)], NOW)
        shares = await asyncio.gather(*(drain(each, 2) for each in [store, peer] * 4))
        assert sum(map(len, shares)) == most
