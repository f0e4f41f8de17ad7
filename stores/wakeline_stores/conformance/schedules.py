"""Schedules: each decision is a compare-and-set that commits with its job."""

import asyncio
from typing import Any, Protocol

from msgspec.structs import replace

from wakeline_broker.contract import (
    BusySchedules,
    Origin,
    Recurrence,
    Schedule,
    ScheduleBatches,
    ScheduleChange,
    Schedules,
    SkippedTicks,
    Store,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import drain, run
from wakeline_stores.conformance.moves import (
    AUDIT,
    NOW,
    RETRY,
    audited,
    cancel,
    new,
    requeue,
    search,
    success,
)

_JOB = new("template", payload=b"\0\xff", retry=RETRY, tags=("ü",))
_NIGHTLY = Schedule(
    recurrence=Recurrence(id="nightly", cron="0 3 * * *", timezone="Europe/Oslo", job=_JOB),
    created_at=NOW + 1 / 3,
    next_tick=NOW + 5,
    skipped=(SkippedTicks(1.0, 2.0, 2, "missed"),),
)


class _Store(Store, Schedules, Protocol): ...


class ScheduleTests(Fixtures):
    async def test_schedules_are_read_by_id_or_by_their_next_tick(self, store: _Store) -> None:
        others: dict[str, dict[str, Any]] = {
            "paused": {"paused": True},
            "over": {"next_tick": None},
        }
        assert await store.save_schedule(_NIGHTLY, NOW)
        for id, fields in others.items():
            recurrence = replace(_NIGHTLY.recurrence, id=id)
            assert await store.save_schedule(
                replace(_NIGHTLY, recurrence=recurrence, **fields), NOW
            )
        assert len(await store.schedules()) == 3
        assert (
            await store.schedules("nightly") == await store.schedules(due_by=NOW + 5) == [_NIGHTLY]
        )
        assert await store.schedules("absent") == await store.schedules(due_by=NOW + 4) == []

    async def test_a_stale_decision_is_skipped_whole(self, store: _Store) -> None:
        await store.save_schedule(_NIGHTLY, NOW)
        for stale in (
            _NIGHTLY,
            replace(_NIGHTLY, revision=2),
            replace(_NIGHTLY, revision=1, created_at=NOW),
        ):
            assert not await store.save_schedule(stale, NOW, new("a"), AUDIT)
        assert await store.schedules() == [_NIGHTLY]
        assert [await store.remove_schedule("nightly", AUDIT) for _ in range(2)] == [True, False]
        assert not await store.save_schedule(replace(_NIGHTLY, revision=1), NOW, new("a"), AUDIT)
        assert await search(store) == []
        assert await audited(store) == [1]

    async def test_racing_ticks_make_one_job(self, store: _Store, peer: _Store) -> None:
        await store.save_schedule(_NIGHTLY, NOW)
        ticked, origin = replace(_NIGHTLY, revision=1), Origin(schedule_id="nightly", tick=NOW)
        saves = [
            each.save_schedule(ticked, NOW, new(f"{n}", key="k", origin=origin), AUDIT)
            for n, each in enumerate([store, peer] * 3)
        ]
        assert sum(await asyncio.gather(*saves)) == 1
        assert [lease.origin for lease in await drain(store)] == [origin]
        assert await audited(store) == [1]


class _BatchStore(_Store, ScheduleBatches, Protocol): ...


def _named(id: str, revision: int) -> Schedule:
    return replace(_NIGHTLY, recurrence=replace(_NIGHTLY.recurrence, id=id), revision=revision)


def _tick(id: str, revision: int, label: str) -> ScheduleChange:
    return ScheduleChange(_named(id, revision), new(label, key="k", origin=Origin(schedule_id=id)))


class ScheduleBatchTests(Fixtures):
    async def test_each_decision_of_a_batch_stands_or_falls_alone(self, store: _BatchStore) -> None:
        assert all(
            await store.save_schedules([ScheduleChange(_named(id, 0)) for id in "abcd"], NOW)
        )
        changes = [_tick("d", 1, "d"), _tick("b", 2, "b"), _tick("c", 0, "c"), _tick("e", 1, "e")]
        changes += [ScheduleChange(_named("a", 1)), _tick("f", 0, "f")]
        assert await store.save_schedules(changes, NOW) == [True, False, False, False, True, True]
        revisions = {each.recurrence.id: each.revision for each in await store.schedules()}
        assert revisions == {"a": 1, "b": 0, "c": 0, "d": 1, "f": 0}
        assert await run(store) == "d f"

    async def test_racing_batches_make_one_job_for_each_tick(
        self, store: _BatchStore, peer: _BatchStore
    ) -> None:
        await store.save_schedules([ScheduleChange(_named(id, 0)) for id in "abcdef"], NOW)
        saves = [
            each.save_schedules([_tick(id, 1, f"{id}{ids}") for id in ids], NOW)
            for each, ids in ((store, "abcd"), (peer, "fedcba"), (store, "ec"))
        ]
        assert sum(map(sum, await asyncio.gather(*saves))) == 6
        made = [lease.origin.schedule_id for lease in await drain(store) if lease.origin]
        assert sorted(made) == [*"abcdef"]


class _BusyStore(_Store, BusySchedules, Protocol): ...


class BusyScheduleTests(Fixtures):
    async def test_a_schedule_is_busy_while_a_job_of_its_own_is_unfinished(
        self, store: _BusyStore
    ) -> None:
        schedule = replace(_NIGHTLY, recurrence=replace(_NIGHTLY.recurrence, no_overlap=True))
        await store.save_schedule(schedule, NOW, new("a", origin=Origin(schedule_id="nightly")))
        assert await store.busy_schedules(["nightly", "other"]) == {"nightly"}
        await cancel(store, "a")
        assert not await store.busy_schedules(["nightly"])
        await requeue(store, "a")
        assert await store.schedules() == [replace(schedule, revision=1)]
        [lease] = await drain(store)
        assert await store.busy_schedules(["nightly"])
        await store.succeed(success(lease), NOW)
        assert not await store.busy_schedules(["nightly"])
