"""Surveys: what the dashboard's graphs read."""

from wakeline_broker.contract import Graphs, Store, Surveys
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import after
from wakeline_stores.conformance.moves import NOW, id_of, new


class SurveyTests(Fixtures):
    async def test_only_the_edges_among_the_jobs_given_are_found(self, store: Store) -> None:
        assert isinstance(store, Surveys)
        if not isinstance(store, Graphs):
            assert await store.edges_among([1, 2]) == []
            return
        await store.enqueue_graph([new("a"), after("b", "a"), after("c", "b")], NOW)
        a, b, c = sorted(job.seq for job in await store.load(ids=[*map(id_of, "abc")]))
        assert sorted(await store.edges_among([a, b, c])) == [(a, b), (b, c)]
        assert await store.edges_among([a, c]) == []
