"""Revivals: steps come back once the parent that failed is requeued."""

from typing import Protocol

from wakeline_broker.contract import Revivals, State
from wakeline_broker.core import graphs
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import GraphStore, chain, resolve, states
from wakeline_stores.conformance.moves import NOW, bury, get


class RevivingStore(GraphStore, Revivals, Protocol): ...


class RevivalTests(Fixtures):
    async def test_marks_commit_with_a_requeue_and_pass_down_the_graph(
        self, store: RevivingStore, peer: RevivingStore
    ) -> None:
        await chain(store, "abcd")
        await bury(store, "a")
        await resolve(store)
        assert await store.revive(graphs.revive, 2, NOW) is None
        requeue = graphs.requeue(await get(store, "a"), NOW)
        assert requeue
        assert await store.apply([requeue], NOW) == [True]

        revived = 0
        while (changes := await peer.revive(graphs.revive, 2, NOW)) is not None:
            revived += len(changes)
        await resolve(store)
        assert revived == 3
        assert await states(store, "bcd") == [State.AWAITING_PARENT] * 3
