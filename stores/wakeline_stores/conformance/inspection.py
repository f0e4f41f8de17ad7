"""Inspection: attempts, the starts of payloads, and schedules' latest runs."""

from typing import Any

from wakeline_broker.contract import Attempt, Content, Origin, Recurrence, Schedule, Schedules
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import (
    AUDIT,
    NOW,
    bury,
    cancel,
    get,
    labels_of,
    new,
    requeue,
)


class InspectionTests(Fixtures):
    async def test_an_attempt_keeps_its_worker_and_due_time(self, store: Any) -> None:
        await store.enqueue([new("a", due_at=NOW - 5)], NOW)
        await drain(store)
        job = await get(store, "a")
        await bury(store, "a")
        await requeue(store, "a")
        second = {2: Attempt("", (await get(store, "a")).due_at)}
        assert await store.attempts(job.seq, 1) == {1: Attempt(job.worker_id, NOW - 5)} | second
        assert await store.attempts(job.seq, 2) == second
        await cancel(store, "a")
        await store.delete([job.seq], AUDIT)
        assert await store.attempts(job.seq, 1) == {}

    async def test_only_the_start_of_a_payload_is_given(self, store: Any) -> None:
        sizes = {"a": 0, "b": 3, "c": 9, "d": 1_000_000}
        jobs = [new(label, payload=b"\xff" * n, encoding="odd") for label, n in sizes.items()]
        await store.enqueue(jobs, NOW)
        seqs = [(await get(store, label)).seq for label in sizes]
        starts = await store.payload_starts([*seqs, seqs[-1] + 1], 4)
        assert [starts[seq].size for seq in sorted(starts)] == list(sizes.values())
        for seq, length in zip(seqs, (0, 3, 4), strict=False):
            assert starts[seq].content == Content(b"\xff" * length, jobs[0].content_type, "odd")
        assert len(starts[seqs[-1]].content.data) <= 4

    async def test_each_schedule_has_its_own_latest_runs(self, store: Any) -> None:
        if not isinstance(store, Schedules):
            assert await store.latest_runs(["one"], 2) == []
            return
        await _run(store, "one", "abc")
        await _run(store, "two", "d")
        await _run(store, "three", "e")
        await _check_runs(store)


async def _run(store: Schedules, schedule_id: str, labels: str) -> None:
    recurrence = Recurrence(id=schedule_id, every=60, job=new("template"))
    for revision, label in enumerate(labels):
        schedule = Schedule(recurrence=recurrence, created_at=NOW, next_tick=NOW, revision=revision)
        await store.save_schedule(schedule, NOW, new(label, origin=Origin(schedule_id, NOW)))


async def _check_runs(store: Any) -> None:
    assert sorted(labels_of(await store.latest_runs(["one", "two", "absent"], 2))) == [*"bcd"]
    await cancel(store, "c")
    await store.delete([(await get(store, "c")).seq], AUDIT)
    assert sorted(labels_of(await store.latest_runs(["one"], 2))) == [*"ab"]
