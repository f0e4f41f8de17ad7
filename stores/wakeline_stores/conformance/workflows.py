"""Graphs: workflows, which are stored and retained whole."""

import asyncio
from typing import Protocol

from wakeline_broker.contract import (
    TERMINAL,
    Rejected,
    State,
    StoredSteps,
    Workflow,
    WorkflowSearch,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import (
    GraphStore,
    after,
    chain,
    finish,
    release_child,
    resolve,
)
from wakeline_stores.conformance.moves import (
    AUDIT,
    NOW,
    audited,
    bury,
    cancel,
    get,
    id_of,
    labels_of,
    search,
    take,
    tallies,
)


class WorkflowTests(Fixtures):
    async def test_a_workflow_is_stored_once_and_shares_no_job(
        self, store: GraphStore, peer: GraphStore
    ) -> None:
        answers = await asyncio.gather(chain(store, "ab"), chain(peer, "ab"))
        assert [None, None] in answers
        assert [id_of("a"), id_of("b")] in answers
        assert await chain(store, "cb") == Rejected(taken_ids=frozenset({id_of("b")}))
        assert [each.id for each in await store.workflows(limit=9)] == ["ab"]
        assert len(await search(store)) == 2

    async def test_workflows_are_listed_with_the_states_of_their_steps(
        self, store: GraphStore
    ) -> None:
        for id, name in {"abc": "report", "d": "other", "e": "report"}.items():
            await chain(store, id, name)
        await cancel(store, "a")
        e, d, abc = await store.workflows(limit=9)
        assert (abc.steps, abc.last_ended_at) == (
            {State.CANCELLED: 1, State.AWAITING_PARENT: 2},
            NOW,
        )
        assert (e.steps, e.last_ended_at) == ({State.SCHEDULED: 1}, None)
        assert await store.workflows(workflow_id="d") == [d]
        assert await store.workflows(name="report", before=e.seq) == [abc]
        waiting = await search(store, workflow_id="abc", states=frozenset({State.AWAITING_PARENT}))
        assert labels_of(waiting) == ["c", "b"]

    async def test_a_workflow_is_deleted_whole_once_nothing_needs_it(
        self, store: GraphStore
    ) -> None:
        await chain(store, "ab")
        await cancel(store, "b")
        assert not await store.delete_workflow("ab", AUDIT)
        assert await store.delete([(await get(store, "b")).seq], AUDIT) == [False]
        await store.enqueue_graph([after("z", "a")], NOW)
        await cancel(store, "a")
        seqs = [(await get(store, label)).seq for label in "ab"]
        assert await store.depended_on(seqs) == {seqs[0]}
        assert not await store.delete_workflow("ab", AUDIT)
        await resolve(store)
        assert await store.delete_workflow("ab", AUDIT)
        assert await store.workflows() == []
        assert await tallies(store) == {State.CANCELLED: 1}
        assert await audited(store) == [2]

    async def test_a_workflow_is_retained_as_long_as_any_of_its_steps(
        self, store: GraphStore
    ) -> None:
        await chain(store, "ab")
        await take(store)
        await finish(store, "a")
        await resolve(store)
        assert await store.purge_workflows({State.SUCCEEDED: NOW + 1}, NOW + 1) == 0
        await take(store)
        await bury(store, "b")
        assert await store.purge(State.DEAD_LETTERED, NOW + 10, 9) == 0
        assert await store.purge_workflows({State.SUCCEEDED: NOW + 10}, NOW + 10) == 0
        assert await store.purge_workflows(dict.fromkeys(TERMINAL, NOW + 100), NOW + 100) == 1
        assert await search(store) == []

    async def test_a_workflow_is_retained_for_a_failed_job_that_waited_for_a_step(
        self, store: GraphStore
    ) -> None:
        await chain(store, "a")
        await store.enqueue_graph([after("z", "a")], NOW)
        await release_child(store, "a")
        await bury(store, "z")
        assert await store.purge_workflows({State.SUCCEEDED: NOW + 10}, NOW + 10) == 0
        assert await store.purge(State.DEAD_LETTERED, NOW + 10, 9) == 1
        assert await store.purge_workflows({State.SUCCEEDED: NOW + 100}, NOW + 100) == 1

    async def test_a_workflow_goes_with_the_cancelled_job_that_waited_for_a_step(
        self, store: GraphStore
    ) -> None:
        await chain(store, "a")
        await store.enqueue_graph([after("z", "a")], NOW)
        await cancel(store, "a")
        await resolve(store)
        assert await store.purge_workflows({State.CANCELLED: NOW + 10}, NOW + 10) == 0
        assert await store.purge(State.CANCELLED, NOW + 10, 9) == 1
        assert await store.purge_workflows({State.CANCELLED: NOW + 11}, NOW + 11) == 1


class _StepStore(GraphStore, StoredSteps, Protocol): ...


class StepTests(Fixtures):
    async def test_steps_are_read_back_only_from_their_own_workflow(
        self, store: _StepStore
    ) -> None:
        await chain(store, "a")
        step = after("b", "a", workflow="w", payload=b"\0\xff", queue="q", key="k", tags=("t",))
        await store.enqueue_graph([step], NOW, Workflow("w", "report", NOW))
        [stored] = await store.steps("w", [id_of(label) for label in "abc"])
        for field in ("id", "name", "queue", "payload", "key", "tags", "origin", "parents"):
            assert getattr(stored, field) == getattr(step, field)


class SearchStore(GraphStore, WorkflowSearch, Protocol): ...


class WorkflowSearchTests(Fixtures):
    async def test_workflows_are_found_by_part_of_a_name_and_by_their_steps_states(
        self, store: SearchStore
    ) -> None:
        async def found(part: str, *having: State, before: int = 2**62) -> list[str]:
            return [each.id for each in await store.find_workflows(part, having, before, 9)]

        for id, name in {"ab": "Daily report", "c": "100%", "d": "reports"}.items():
            await chain(store, id, name)
        await bury(store, "a")
        [newest] = await store.workflows()
        assert await found("") == ["d", "c", "ab"]
        assert await found("REPORT") == ["d", "ab"]
        assert await found("report", before=newest.seq) == ["ab"]
        assert await found("%") == ["c"]
        assert "ab" in await found("daily", State.DEAD_LETTERED, State.QUARANTINED)
        assert "c" in await found("", State.SCHEDULED, State.LEASED)

    async def test_a_steps_neighbours_are_its_parents_and_children(
        self, store: SearchStore
    ) -> None:
        await chain(store, "abcd")
        a, b, c = [(await get(store, label)).seq for label in "abc"]
        assert sorted(await store.neighbours([b], 9)) == [a, c]
        assert len(await store.neighbours([b, c], 1)) == 2
