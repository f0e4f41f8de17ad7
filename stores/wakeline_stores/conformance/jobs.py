"""JobStore: storing, reading and purging jobs."""

from typing import Any

import pytest

from wakeline_broker.contract import Content, Count, Job, Progress, State, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    AUDIT,
    LARGEST,
    LEASE,
    NOW,
    audited,
    beat,
    cancel,
    complete,
    get,
    id_of,
    labels_of,
    new,
    read_on,
    search,
    start,
    success,
    tallies,
)


class JobTests(Fixtures):
    async def test_finished_gives_the_jobs_that_are_terminal_or_gone(self, store: Store) -> None:
        succeeded, leased = await complete(store, "a"), await start(store, "b")
        await store.enqueue([new("c")], NOW)
        waiting = await get(store, "c")
        seqs = [succeeded.seq, leased.seq, waiting.seq, waiting.seq + 1]
        assert sorted(await store.finished(seqs)) == [succeeded.seq, waiting.seq + 1]

    async def test_results_give_terminal_states_and_the_outputs_that_fit(
        self, store: Store
    ) -> None:
        outputs = {
            "a": Content(b"1" * 90, "text/csv"),
            "b": Content(b""),
            "c": Content(b"2" * 90),
        }
        for label, output in outputs.items():
            lease = await start(store, label)
            done = success(lease, output=output.data, content_type=output.content_type)
            assert await store.succeed(done, NOW)
        await store.enqueue([new("d"), new("e")], NOW)
        await cancel(store, "e")
        ids = [id_of(label) for label in "cbadef"]

        found = {result.id: result for result in await store.results(ids, 200)}
        assert {id: (result.state, result.output) for id, result in found.items()} == {
            **{id_of(label): (State.SUCCEEDED, output) for label, output in outputs.items()},
            id_of("d"): (None, None),
            id_of("e"): (State.CANCELLED, None),
        }
        job = await get(store, "d")
        assert (found[job.id].seq, found[job.id].queue) == (job.seq, job.queue)
        few = {result.id: result.output for result in await store.results(ids, 10)}
        assert (few[id_of("c")], few[id_of("a")]) == (outputs["c"], None)

    async def test_a_job_is_stored_as_scheduled_with_its_fields(self, store: Store) -> None:
        fields: dict[str, Any] = {
            "name": "né'e",
            "queue": 'q "1"',
            "key": "a\\b,{c}",
            "tags": ("x", "ü y"),
        }
        await store.enqueue([new("a", priority=-5, due_at=NOW + 9, **fields)], NOW)
        job = await get(store, "a")
        assert 0 < job.seq < 2**63
        assert job == Job(
            seq=job.seq,
            id=id_of("a"),
            priority=-5,
            enqueued_at=NOW,
            state=State.SCHEDULED,
            due_at=NOW + 9,
            **fields,
        )
        [entry] = await read_on(store)
        assert (entry.name, entry.queue, entry.key) == (job.name, job.queue, job.key)

    async def test_seqs_rise_within_and_across_batches(self, store: Store) -> None:
        await store.enqueue([new("c"), new("a", queue="other"), new("d")], NOW)
        await store.enqueue([new("b")], NOW - 1)
        seqs = [(await get(store, label)).seq for label in "cadb"]
        assert seqs == sorted(set(seqs))

    async def test_a_repeated_id_changes_nothing_and_is_given_back(self, store: Store) -> None:
        await complete(store, "a", payload=b"first")
        batch = [new("b", payload=b"first"), new("a"), new("b"), new("c")]
        assert await store.enqueue(batch, NOW) == [None, id_of("a"), id_of("b"), None]
        for label in "ab":
            assert await store.content(id_of(label), "payload") == Content(b"first")
        assert await tallies(store) == {State.SUCCEEDED: 1, State.SCHEDULED: 2}
        assert labels_of(await read_on(store, 3)) == ["b", "c"]

    async def test_load_gives_each_known_job_once(self, store: Store) -> None:
        await store.enqueue([new("a"), new("b"), new("c")], NOW)
        a, b = await get(store, "a"), await get(store, "b")
        jobs = await store.load(
            ids=[id_of("a"), id_of("a"), id_of("absent")], seqs=[a.seq, b.seq, 2**63 - 1]
        )
        assert sorted(jobs, key=lambda job: job.seq) == [a, b]

    @pytest.mark.parametrize("data", [b"", LARGEST], ids=["empty", "largest"])
    async def test_payloads_and_outputs_come_back_whole(self, store: Store, data: bytes) -> None:
        lease = await start(store, payload=data, content_type="a/b", encoding="gzip")
        assert Content(lease.payload, lease.content_type, lease.encoding) == Content(
            data, "a/b", "gzip"
        )
        await store.succeed(
            success(lease, output=data[::-1], content_type="c/d", encoding="br"), NOW
        )
        assert await store.content(id_of("a"), "payload") == Content(data, "a/b", "gzip")
        assert await store.content(id_of("a"), "output") == Content(data[::-1], "c/d", "br")

    async def test_only_a_success_has_an_output(self, store: Store) -> None:
        assert await store.content(id_of("a"), "payload") is None
        assert await store.content(id_of("a"), "output") is None
        await start(store)
        assert await store.content(id_of("a"), "output") is None
        await cancel(store, "a")
        assert await store.content(id_of("a"), "output") is None

    async def test_counts_follow_every_move_and_leave_out_zeros(self, store: Store) -> None:
        assert await store.counts() == []
        lease = await start(store)
        assert await tallies(store) == {State.LEASED: 1}
        await store.succeed(success(lease), NOW)
        await store.enqueue([new("b"), new("c"), new("d", queue="q"), new("e", name="n")], NOW)
        await cancel(store, "e")
        counts = await store.counts()
        assert len(counts) == 4
        assert set(counts) == {
            Count("main", "job", State.SUCCEEDED, 1),
            Count("main", "job", State.SCHEDULED, 2),
            Count("q", "job", State.SCHEDULED, 1),
            Count("main", "n", State.CANCELLED, 1),
        }

    async def test_purge_takes_up_to_a_limit_of_one_state_that_ended_earlier(
        self, store: Store
    ) -> None:
        for label, ended_at in {"a": NOW, "b": NOW, "c": NOW, "late": NOW + 1}.items():
            await complete(store, label, ended_at)
        await store.enqueue([new("cancelled"), new("waiting")], NOW)
        await cancel(store, "cancelled")
        feed = await read_on(store)
        assert [await store.purge(State.SUCCEEDED, NOW + 1, 2) for _ in range(3)] == [2, 1, 0]
        left = await search(store)
        assert labels_of(left) == ["waiting", "cancelled", "late"]
        assert await tallies(store) == {job.state: 1 for job in left}
        assert await read_on(store) == feed

    async def test_a_purged_job_frees_its_id_but_never_its_seq(self, store: Store) -> None:
        old = await start(store)
        await store.renew([beat(old, progress=Progress(1), checkpoint=b"old")], LEASE, NOW)
        await store.succeed(success(old), NOW)
        await store.purge(State.SUCCEEDED, NOW + 1, 1)
        assert await store.content(id_of("a"), "payload") is None
        assert await store.timeline(id_of("a"), 10) == []
        lease = await start(store)
        assert lease.seq > old.seq
        assert (lease.attempt, lease.checkpoint) == (1, None)
        assert len(await store.timeline(id_of("a"), 10)) == 2
        assert not await store.succeed(success(old), NOW)

    async def test_delete_takes_only_jobs_that_have_ended(self, store: Store) -> None:
        done, running = await complete(store, "a", tags=("t",)), await start(store, "b")
        feed = await read_on(store)
        seqs = [running.seq, done.seq, done.seq, 2**62]
        assert await store.delete(seqs, AUDIT) == [False, True, False, False]
        assert await store.delete(seqs, AUDIT) == [False] * 4
        assert await search(store, tag="t") == []
        assert await tallies(store) == {State.LEASED: 1}
        assert await read_on(store) == feed
        assert await audited(store) == [1]
