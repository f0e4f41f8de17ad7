"""Claims that ride in another write's commit. A store may leave any of them out."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any, Protocol, runtime_checkable

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import (
    CarriedClaims,
    Claim,
    FlowControl,
    Graphs,
    Lease,
    NewJob,
    State,
    Store,
    Succeeded,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import after, drain, limit, resolve, run, states
from wakeline_stores.conformance.moves import (
    NOW,
    cancel,
    get,
    id_of,
    labels_of,
    new,
    read_on,
    start,
    success,
    take,
    tallies,
    wanting,
)


@runtime_checkable
class FlowAndCarrying(FlowControl, CarriedClaims, Protocol): ...


@runtime_checkable
class GraphsAndCarrying(Graphs, CarriedClaims, Protocol): ...


class _Store(Store, CarriedClaims, Protocol): ...


class _FlowStore(_Store, FlowControl, Protocol): ...


class _GraphStore(_Store, Graphs, Protocol): ...


async def _enqueue(
    store: _Store, jobs: Sequence[NewJob], claim: Claim
) -> tuple[list[str | None], list[Lease]]:
    duplicates, claimed = await store.enqueue_and_claim(jobs, claim, NOW)
    return duplicates, claimed.leases if claimed else await take(store, claim)


async def _succeed(
    store: _Store, leases: Sequence[Lease], claim: Claim, now: float = NOW
) -> tuple[Succeeded, list[Lease]]:
    """Does apart whatever the store left out."""
    successes = [success(lease) for lease in leases]
    succeeded, claimed = await store.succeed_and_claim(successes, claim, (), machine.resolve, now)
    if succeeded.parents and isinstance(store, Graphs):
        while await store.resolve_edges(machine.resolve, 100, now) is not None:
            pass
    return succeeded, (claimed and claimed.leases) or await take(store, claim, now)


class CarryingTests(Fixtures):
    async def test_the_claim_of_an_enqueue_takes_old_and_new_jobs_in_the_usual_order(
        self, store: _Store
    ) -> None:
        await store.enqueue([new("a")], NOW)
        jobs = [new("b"), new("a"), new("c", priority=1, tags=("t",)), new("d", due_at=NOW + 1)]
        duplicates, leases = await _enqueue(store, jobs, wanting(9))
        assert duplicates == [None, id_of("a"), None, None]
        assert labels_of(leases) == ["c", "a", "b"]
        assert (leases[0].enqueued_at, leases[0].tags, leases[0].attempts_left) == (NOW, ("t",), 3)
        assert await tallies(store) == {State.LEASED: 3, State.SCHEDULED: 1}
        told = [each.reason for each in await read_on(store) if each.job_id == id_of("b")]
        assert told == ["enqueued", "claimed"]

    async def test_successes_that_carry_a_claim_keep_their_fences(self, store: _Store) -> None:
        held, lost = await start(store, "a"), await start(store, "b")
        await store.enqueue([new("c"), new("d")], NOW)
        succeeded, leases = await _succeed(store, [replace(lost, attempt=2), held], wanting())
        assert succeeded.recorded == [False, True]
        assert labels_of(leases) == ["c"]
        assert await states(store, "abd") == [State.SUCCEEDED, State.LEASED, State.SCHEDULED]
        assert [(each.reason, *labels_of([each])) for each in await read_on(store)][-2:] == [
            ("succeeded", "a"),
            ("claimed", "c"),
        ]

    async def test_racing_carried_claims_give_each_job_out_once(
        self, store: _Store, peer: _Store
    ) -> None:
        async def work(each: _Store, worker_id: str) -> list[str]:
            done: list[str] = []
            claim = wanting(2, worker_id)
            _, leases = await _enqueue(each, [new(f"{worker_id}{n}") for n in range(12)], claim)
            while leases:
                done += labels_of(leases)
                succeeded, leases = await _succeed(each, leases, claim)
                assert all(succeeded.recorded)
            return done

        done = await asyncio.gather(*map(work, (store, peer, store, peer), "wxyz"))
        assert len({label for each in done for label in each}) == sum(map(len, done)) == 48


class FlowCarryingTests(Fixtures):
    @pytest.mark.parametrize("limits", [{"concurrency": 1}, {"per_key": 1}, {"ordered": True}])
    async def test_a_carried_claim_takes_the_room_that_its_success_makes_and_no_more(
        self, store: _FlowStore, limits: dict[str, Any]
    ) -> None:
        await limit(store, **limits)
        _, leases = await _enqueue(store, [new(label, key="k") for label in "abc"], wanting(9))
        for label in "abc":
            assert labels_of(leases) == [label]
            succeeded, leases = await _succeed(store, leases, wanting(9))
            assert list(succeeded.freed) == ["main"]

    async def test_a_carried_claim_starts_nothing_in_a_paused_queue(
        self, store: _FlowStore
    ) -> None:
        lease = await start(store, "a")
        await limit(store, paused_until=NOW + 1)
        assert await _enqueue(store, [new("b")], wanting()) == ([None], [])
        assert (await _succeed(store, [lease], wanting()))[1] == []

    @pytest.mark.parametrize("ahead", [["main"], ["other", "main"]])
    async def test_a_success_that_frees_a_queue_ahead_leaves_its_claim_out(
        self, store: _FlowStore, ahead: Collection[str]
    ) -> None:
        await limit(store, concurrency=1)
        successes = [success(await start(store, "a"))]
        await store.enqueue([new("b", queue="low")], NOW)
        claim = wanting(queue="low")
        ended, claimed = await store.succeed_and_claim(
            successes, claim, ahead, machine.resolve, NOW
        )
        assert (ended.recorded, claimed) == ([True], None)
        assert await states(store, "b") == [State.SCHEDULED]


class GraphCarryingTests(Fixtures):
    async def test_a_success_leaves_its_children_as_the_resolver_decides(
        self, store: _GraphStore
    ) -> None:
        children = [
            after("c", "a", "b", key="k"),
            after("d", "a", "z"),
            after("e", "b", must_succeed=False, due_at=NOW + 60),
            after("f", "a", queue="other"),
            after("g", "a"),
        ]
        await store.enqueue_graph([new("a"), new("b"), new("z", queue="idle"), *children], NOW)
        await cancel(store, "g")
        await resolve(store)
        leases, before = await drain(store), {label: await get(store, label) for label in "cdefg"}
        position = (await read_on(store))[-1].position

        await _succeed(store, leases, wanting(queue="nothing"), NOW + 1)

        def released(label: str, due_at: float) -> object:
            changed = {"state": State.SCHEDULED, "due_at": due_at, "parents_left": 0, "revision": 1}
            return replace(before[label], **changed)

        assert [await get(store, label) for label in "cdefg"] == [
            released("c", NOW + 1),
            replace(before["d"], parents_left=1, revision=1),
            released("e", NOW + 60),
            released("f", NOW + 1),
            before["g"],
        ]
        told = await read_on(store, position)
        assert [each.reason for each in told] == ["succeeded"] * 2 + ["released"] * 3
        assert sorted(labels_of(told[2:])) == ["c", "e", "f"]
        timeline = await store.timeline(id_of("c"), 9)
        assert [(each.reason, each.time) for each in timeline[1:]] == [("released", NOW + 1)]
        counts = {(each.queue, each.state): each.jobs for each in await store.counts()}
        assert (counts["main", State.SCHEDULED], counts["main", State.AWAITING_PARENT]) == (2, 1)
        assert await resolve(store) == 0
        assert await run(store, now=NOW + 1) == "c"

    async def test_a_chain_runs_in_order_on_carried_claims(self, store: _GraphStore) -> None:
        await store.enqueue_graph([new("a"), after("b", "a"), after("c", "b")], NOW)
        leases = await take(store)
        for label in "abc":
            assert labels_of(leases) == [label]
            _, leases = await _succeed(store, leases, wanting(9))

    async def test_a_wide_fan_out_is_released_one_way_or_the_other(
        self, store: _GraphStore
    ) -> None:
        await store.enqueue_graph([new("a"), *(after(f"c{n}", "a") for n in range(1001))], NOW)
        await _succeed(store, await take(store), wanting(queue="nothing"))
        assert await tallies(store) == {State.SUCCEEDED: 1, State.SCHEDULED: 1001}
