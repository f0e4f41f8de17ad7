"""Schedules: each decision is a compare-and-set that commits with its job."""

import asyncio
from typing import Any, Protocol

from msgspec.structs import replace

from wakeline_broker.contract import (
    BusySchedules,
    Origin,
    Recurrence,
    Schedule,
    Schedules,
    SkippedTicks,
    Store,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import drain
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


class _BusyStore(_Store, BusySchedules, Protocol): ...


class BusyScheduleTests(Fixtures):
    async def test_a_schedule_is_busy_while_a_job_of_its_own_is_unfinished(
        self, store: _BusyStore
    ) -> None:
        schedule = replace(_NIGHTLY, recurrence=replace(_NIGHTLY.recurrence, no_overlap=True))
        await store.save_schedule(schedule, NOW, new("a", origin=Origin(schedule_id="nightly")))
        assert [await store.is_busy(id) for id in ("nightly", "other")] == [True, False]
        await cancel(store, "a")
        assert not await store.is_busy("nightly")
        await requeue(store, "a")
        assert await store.schedules() == [replace(schedule, revision=1)]
        [lease] = await drain(store)
        assert await store.is_busy("nightly")
        await store.succeed(success(lease), NOW)
        assert not await store.is_busy("nightly")
