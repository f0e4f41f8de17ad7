"""Where FlowControl and Graphs meet."""

from typing import Protocol, runtime_checkable

import pytest

from wakeline_broker.contract import FlowControl, Graphs, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import after, limit, resolve, run_in_order
from wakeline_stores.conformance.moves import NOW, bury, id_of, new, requeue, take


@runtime_checkable
class FlowAndGraphs(FlowControl, Graphs, Protocol): ...


class _Store(Store, FlowAndGraphs, Protocol): ...


class FlowInGraphTests(Fixtures):
    async def test_a_job_that_awaits_a_parent_holds_up_its_ordered_key(self, store: _Store) -> None:
        await limit(store, ordered=True)
        await store.enqueue_graph([new("a"), after("b", "a", key="k"), new("c", key="k")], NOW)
        await run_in_order(store, "abc")

    @pytest.mark.parametrize("resolved", [False, True])
    async def test_a_requeued_parent_never_waits_behind_its_descendants(
        self, store: _Store, resolved: bool
    ) -> None:
        await limit(store, ordered=True)
        await store.enqueue_graph(
            [new("a", key="k"), after("b", "a"), after("c", "b", key="k")], NOW
        )
        await take(store)
        await bury(store, "a")
        if resolved:
            await resolve(store)
        await requeue(store, *("cba" if resolved else "a"))
        await run_in_order(store, "abc")

    async def test_the_child_of_a_duplicate_waits_for_the_holder(self, store: _Store) -> None:
        await store.enqueue([new("a", unique_key="u")], NOW)
        batch = [new("b", unique_key="u"), after("c", "b")]
        assert await store.enqueue_graph(batch, NOW) == [id_of("a"), None]
        await run_in_order(store, "ac")
