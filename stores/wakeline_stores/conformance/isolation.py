"""For a store that keeps suspects apart."""

from typing import Protocol

from msgspec.structs import replace

from wakeline_broker.contract import (
    Isolation,
    Lease,
    Reason,
    State,
    Store,
    Suspects,
    Suspicion,
    WorkerLeases,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    NOW,
    get,
    label_of,
    labels_of,
    move,
    new,
    start,
    success,
    take,
    wanting,
)


class Isolating(Store, Isolation, Protocol): ...


async def suspect(store: Store, label: str, group: int, since: float = NOW) -> None:
    """Takes a job's lease away."""
    change = move(await get(store, label), State.SCHEDULED, Reason.EXPIRED, NOW)
    after = replace(change.after, expiries=2, suspicion=Suspicion(group, since, 7.0, 1))
    assert await store.apply([replace(change, after=after)], NOW) == [True]


async def take_suspects(store: Isolation, group: int, count: int = 5) -> list[Lease]:
    return (await store.claim_suspects(wanting(count), group, NOW)).leases


class IsolationTests(Fixtures):
    async def test_a_suspect_goes_only_to_a_claim_for_its_size_of_group(
        self, store: Isolating
    ) -> None:
        for label, group in (("a", 4), ("b", 4), ("c", 0)):
            await start(store, label)
            await suspect(store, label, group, since=NOW - ord(label))
        await store.enqueue([new("d")], NOW)

        assert sorted(await store.suspects(NOW) or ()) == [
            Suspects(NOW - ord("c"), "main", "job", 0),
            Suspects(NOW - ord("b"), "main", "job", 4),
        ]
        assert (await get(store, "c")).suspicion == Suspicion(0, NOW - ord("c"), 7.0, 1)
        assert labels_of(await take(store, wanting(5))) == ["d"]
        assert await take_suspects(store, 2) == []
        leases = await take_suspects(store, 4)
        assert [(label_of(e.job_id), e.name) for e in leases] == [("a", "job"), ("b", "job")]
        assert {count.name for count in await store.counts()} == {"job"}

    async def test_a_holding_counts_a_workers_leases_and_suspects(self, store: Isolating) -> None:
        assert (await store.suspects(NOW), await store.holdings()) == (None, {})
        await start(store, "a")
        assert await store.holdings() == {"worker": WorkerLeases(1, NOW)}
        await suspect(store, "a", 0)
        [lease] = await take_suspects(store, 0)
        await start(store, "b")

        assert await store.suspects(NOW) == []
        assert await store.holdings(["worker"]) == {"worker": WorkerLeases(2, NOW, 1, 0, NOW + 7)}
        assert await store.holdings(["other"]) == {}
        await store.succeed(success(lease), NOW)
        assert (await store.suspects(NOW), (await get(store, "a")).suspicion) == (None, None)

    async def test_a_suspect_that_is_cleared_is_an_ordinary_job_again(
        self, store: Isolating
    ) -> None:
        await start(store, "a")
        await suspect(store, "a", 1)
        await take_suspects(store, 1)
        change = move(await get(store, "a"), State.SCHEDULED, Reason.FAILED, NOW)
        await store.apply([replace(change, after=replace(change.after, suspicion=None))], NOW)

        assert await store.suspects(NOW) is None
        assert len(await take(store)) == 1
