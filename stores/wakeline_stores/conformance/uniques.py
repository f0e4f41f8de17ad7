"""FlowControl: unique keys."""

import asyncio
from typing import Any

from msgspec.structs import replace

from wakeline_broker.contract import Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    NOW,
    cancel,
    id_of,
    label_of,
    labels_of,
    new,
    requeue,
    retry,
    search,
    take,
)


async def _offer(store: Store, label: str, **fields: Any) -> str:
    """The label of the job that stands for this one."""
    [holder] = await store.enqueue([new(label, unique_key="u", **fields)], NOW)
    return label_of(holder) if holder else label


class UniqueTests(Fixtures):
    async def test_a_unique_key_is_scoped_to_a_name_and_a_key(self, store: Store) -> None:
        jobs = [new("a"), new("b", queue="q"), new("c", name="other"), new("d", key="k"), new("a")]
        answers = await store.enqueue([replace(job, unique_key="u") for job in jobs], NOW)
        assert answers == [None, id_of("a"), None, None, id_of("a")]
        assert len(await search(store)) == 3

    async def test_a_unique_key_is_free_once_its_job_starts(self, store: Store) -> None:
        assert [await _offer(store, label) for label in "ab"] == ["a", "a"]
        await take(store)
        await retry(store, "a")
        assert [await _offer(store, label) for label in "cda"] == ["c", "c", "a"]

    async def test_a_unique_key_may_be_held_to_the_end(self, store: Store) -> None:
        await _offer(store, "a", unique_to_end=True)
        await take(store)
        assert await _offer(store, "b") == "a"
        await retry(store, "a")
        assert await _offer(store, "b") == "a"
        await cancel(store, "a")
        assert await _offer(store, "b") == "b"

    async def test_a_requeued_job_neither_collides_nor_holds_its_key(self, store: Store) -> None:
        for label in "ab":
            assert await _offer(store, label, unique_to_end=True) == label
            await cancel(store, label)
        await requeue(store, "b")
        assert await _offer(store, "c") == "c"
        await requeue(store, "a")
        assert await _offer(store, "d") == "c"

    async def test_racing_enqueues_of_a_unique_key_create_one_job(
        self, store: Store, peer: Store
    ) -> None:
        offers = [_offer(each, f"{n}") for n, each in enumerate([store, peer] * 4)]
        holders = set(await asyncio.gather(*offers))
        assert labels_of(await search(store)) == list(holders)
