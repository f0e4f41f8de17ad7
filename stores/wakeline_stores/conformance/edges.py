"""Graphs: jobs that wait for their parents."""

import asyncio

from wakeline_broker.contract import Content, Origin, ParentOutput, Rejected, State
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import (
    GraphStore,
    after,
    drain,
    finish,
    release_child,
    resolve,
    run,
    run_in_order,
    states,
)
from wakeline_stores.conformance.moves import (
    AUDIT,
    NOW,
    bury,
    cancel,
    complete,
    get,
    id_of,
    new,
    requeue,
    search,
    start,
    success,
    take,
)


class EdgeTests(Fixtures):
    async def test_a_child_is_released_once_all_its_parents_succeed(
        self, store: GraphStore
    ) -> None:
        await complete(store, "a")
        await start(store, "b")
        await store.enqueue([new("c")], NOW)
        assert await store.enqueue_graph([new("d"), after("e", *"abcd")], NOW) == [None, None]
        assert await run(store) == "c d"
        for label in "bcd":
            assert await resolve(store) == 0
            assert (await finish(store, label)).parents
        assert await resolve(store) == 1
        [lease] = await drain(store)
        assert lease.origin == Origin(parents=4)
        assert not (await finish(store, "e")).parents

    async def test_a_failure_cancels_descendants_and_a_requeue_revives_them(
        self, store: GraphStore
    ) -> None:
        jobs = [new("a"), after("b", "a"), after("c", "b"), after("d", "a", must_succeed=False)]
        await store.enqueue_graph(jobs, NOW)
        await take(store)
        await bury(store, "a")
        assert await resolve(store, 1) == 3
        assert await states(store, "bcd") == [State.CANCELLED, State.CANCELLED, State.SCHEDULED]
        await requeue(store, "b")
        await resolve(store)
        assert await states(store, "b") == [State.CANCELLED]
        await cancel(store, "d")
        await requeue(store, "a", "b", "c")
        await run_in_order(store, "abc")

    async def test_a_deleted_parent_counts_as_it_ended(self, store: GraphStore) -> None:
        await store.enqueue_graph([*map(new, "ab"), after("y", "a"), after("z", "b")], NOW)
        parents = await drain(store)
        for label in "yz":
            await cancel(store, label)
        await finish(store, "a")
        await bury(store, "b")
        assert await store.delete([parent.seq for parent in parents], AUDIT) == [True, True]
        await requeue(store, "y", "z")
        await resolve(store)
        assert await states(store, "yz") == [State.SCHEDULED, State.CANCELLED]

    async def test_a_missing_parent_rejects_the_whole_batch(self, store: GraphStore) -> None:
        answer = await store.enqueue_graph([new("a"), after("b", "a", "absent")], NOW)
        assert answer == Rejected(missing_parents=frozenset({id_of("absent")}))
        assert await search(store) == []
        assert await store.counts() == []

    async def test_parents_are_paged_in_order_with_their_outputs(self, store: GraphStore) -> None:
        await store.enqueue_graph([*map(new, "abc"), after("d", *"cab")], NOW)
        await drain(store)
        await bury(store, "a")
        for label in "bc":
            await finish(store, label, output=label.encode() * 9)
        c, a, b = await store.parents(id_of("d"), 0, 9, 99)
        assert c == ParentOutput(id_of("c"), "job", "", State.SUCCEEDED, Content(b"c" * 9))
        assert a == ParentOutput(id_of("a"), "job", "", State.DEAD_LETTERED)
        assert await store.parents(id_of("d"), 0, 9, 5) == [c]
        assert await store.parents(id_of("d"), 1, 1, 99) == [a]
        assert await store.parents(id_of("d"), 2, 9, 99) == [b]

    async def test_a_parent_is_kept_while_a_child_may_need_it(self, store: GraphStore) -> None:
        await store.enqueue_graph([new("a"), after("b", "a")], NOW)
        await release_child(store, "a")
        assert await store.delete([(await get(store, "a")).seq], AUDIT) == [False]
        assert await store.purge(State.SUCCEEDED, NOW + 1, 9) == 0
        await bury(store, "b")
        assert await store.purge(State.SUCCEEDED, NOW + 10, 9) == 0
        assert await store.purge(State.DEAD_LETTERED, NOW + 10, 9) == 1
        assert await store.purge(State.SUCCEEDED, NOW + 100, 9) == 1

    async def test_a_parent_that_was_long_kept_goes_with_the_child_that_succeeds_at_last(
        self, store: GraphStore
    ) -> None:
        await store.enqueue_graph([new("a"), after("b", "a")], NOW)
        child = await release_child(store, "a")
        assert await store.purge(State.SUCCEEDED, NOW + 100, 9) == 0
        await store.succeed(success(child), NOW + 101)
        assert sum([await store.purge(State.SUCCEEDED, NOW + 102, 9) for _ in range(2)]) == 2

    async def test_a_cancelled_chain_is_kept_for_its_last_job_and_then_goes_at_once(
        self, store: GraphStore
    ) -> None:
        await store.enqueue_graph([new("a"), after("b", "a"), after("c", "b")], NOW)
        await cancel(store, "a")
        await resolve(store)
        await requeue(store, "c")
        await cancel(store, "c", NOW + 10)
        assert await store.purge(State.CANCELLED, NOW + 9, 9) == 0
        await requeue(store, "b")
        await resolve(store)
        assert await states(store, "b") == [State.CANCELLED]
        assert sum([await store.purge(State.CANCELLED, NOW + 11, 9) for _ in range(3)]) == 3

    async def test_parents_that_are_kept_do_not_hold_up_a_purge(self, store: GraphStore) -> None:
        await store.enqueue_graph([*map(new, "abc"), after("d", "a", "b")], NOW)
        for n, lease in enumerate(await drain(store)):
            await store.succeed(success(lease), NOW + n)
        assert await store.purge(State.SUCCEEDED, NOW + 9, 1) == 1
        assert await store.load(ids=[id_of("c")]) == []

    async def test_racing_resolvers_resolve_each_edge_once(
        self, store: GraphStore, peer: GraphStore
    ) -> None:
        labels = [f"{n}" for n in range(12)]
        await store.enqueue_graph(
            [*map(new, labels), after("y", *labels), after("z", *labels)], NOW
        )
        await store.succeed_many([success(lease) for lease in await drain(store)], NOW)
        assert sum(await asyncio.gather(*(resolve(each, 5) for each in [store, peer] * 2))) == 2
        assert await run(store) == "y z"

    async def test_a_child_that_races_its_parents_end_is_not_orphaned(
        self, store: GraphStore, peer: GraphStore
    ) -> None:
        async def work(delay: int) -> None:
            for _ in range(delay):
                await store.counts()
            [lease] = await take(store)
            await store.succeed(success(lease), NOW)

        for n in range(8):
            await store.enqueue([new(f"p{n}")], NOW)
            child = after(f"c{n}", f"p{n}", queue="other")
            await asyncio.gather(work(n % 3), peer.enqueue_graph([child], NOW))
            assert await resolve(store) == 1
