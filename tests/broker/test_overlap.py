"""A schedule that forbids overlap, when an operator also triggers it or requeues its jobs."""

import asyncio
import uuid

import pytest

from harness.specimen import NOW, new_job
from wakeline_broker.contract import Recurrence, StoreFull
from wakeline_broker.shell.actions import Selection
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.stores import open_store


@pytest.fixture
async def store():
    store = open_store("memory://")
    yield store
    await store.close()


@pytest.mark.parametrize("requeued", [False, True])
@pytest.mark.parametrize("running", range(3))
async def test_a_tick_is_skipped_while_any_job_of_the_schedule_is_unfinished(
    store, running, requeued
):
    time = [NOW]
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


async def cancelled_job(broker, schedule_id):
    job_id = str(uuid.uuid4())
    recurrence = Recurrence(id=schedule_id, every=60, job=new_job(), no_overlap=True)
    await broker.schedules.declare([recurrence])
    await broker.schedules.trigger("me", schedule_id, job_id)
    await broker.actions.cancel("me", Selection([job_id]))
    return job_id


async def test_a_schedule_that_cannot_be_saved_spoils_neither_the_requeue_nor_other_schedules(
    store, monkeypatch, caplog
):
    broker, save = Broker(store), store.save_schedule
    ids = [await cancelled_job(broker, schedule_id) for schedule_id in "ab"]

    async def save_all_but_a(schedule, *rest):
        if schedule.recurrence.id == "a":
            raise StoreFull("the disk is full")
        return await save(schedule, *rest)

    monkeypatch.setattr(store, "save_schedule", save_all_but_a)
    done = await broker.actions.requeue("me", Selection(ids))

    assert [job.id for job in done.changed] == ids
    assert (await store.schedules("b"))[0].earlier_job_ids == (ids[1],)
    assert "schedule 'a' may overlap a requeue" in caplog.text


async def test_a_schedule_learns_of_a_requeue_whose_caller_hangs_up(store, monkeypatch):
    broker, apply = Broker(store), store.apply
    job_id = await cancelled_job(broker, "s")

    async def apply_and_hang_up(*arguments):
        applied = await apply(*arguments)
        caller.cancel()
        return applied

    monkeypatch.setattr(store, "apply", apply_and_hang_up)
    before = asyncio.all_tasks()
    caller = asyncio.create_task(broker.actions.requeue("me", Selection([job_id])))
    while begun := asyncio.all_tasks() - before:
        await asyncio.wait(begun)

    assert caller.cancelled()
    assert (await store.schedules("s"))[0].earlier_job_ids == (job_id,)
