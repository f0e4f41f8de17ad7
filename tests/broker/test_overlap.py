"""A schedule that forbids overlap, when an operator also triggers it or requeues its jobs."""

import uuid
from unittest.mock import AsyncMock

import pytest

from harness.specimen import NOW, new_job
from wakeline_broker.contract import Recurrence, StoreFull
from wakeline_broker.shell.actions import Selection
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.stores import open_store


@pytest.mark.parametrize("requeued", [False, True])
@pytest.mark.parametrize("running", range(3))
async def test_a_tick_is_skipped_while_any_job_of_the_schedule_is_unfinished(running, requeued):
    time = [NOW]
    store = open_store("memory://")
    broker = Broker(store, clock=Clock(lambda: time[0], lambda: time[0]))

    async def tick():
        """The id of the latest job, after the next tick."""
        time[0] += 60
        await broker.ticker.tick()
        [schedule] = await store.schedules()
        return schedule.last_job_id

    await broker.schedules.declare([Recurrence(id="s", every=60, job=new_job(), no_overlap=True)])
    ids = [await tick(), str(uuid.uuid4()), str(uuid.uuid4())]
    for job_id in ids[1:]:
        await broker.schedules.trigger("me", "s", job_id)

    await broker.actions.cancel("me", Selection([id for id in ids if id != ids[running]]))
    if requeued:
        await broker.actions.cancel("me", Selection([ids[running]]))
        ids.append(await tick())
        await broker.actions.cancel("me", Selection([ids[-1]]))
        await broker.actions.requeue("me", Selection([ids[running]]))
    assert await tick() == ids[-1]
    await broker.actions.cancel("me", Selection([ids[running]]))
    assert await tick() not in ids
    await store.close()


async def test_a_requeue_is_answered_truly_though_its_schedule_cannot_be_saved(monkeypatch):
    store, job_id = open_store("memory://"), str(uuid.uuid4())
    broker = Broker(store)
    await broker.schedules.declare([Recurrence(id="s", every=60, job=new_job(), no_overlap=True)])
    await broker.schedules.trigger("me", "s", job_id)
    await broker.actions.cancel("me", Selection([job_id]))
    failing = AsyncMock(side_effect=StoreFull("the disk is full"))
    monkeypatch.setattr(store, "save_schedule", failing)

    done = await broker.actions.requeue("me", Selection([job_id]))

    assert ([job.id for job in done.changed], failing.await_count) == ([job_id], 1)
    await store.close()
