"""A schedule that forbids overlap, when an operator also triggers it or requeues its jobs."""

import uuid

import pytest

from harness.specimen import NOW, new_job
from wakeline_broker.contract import Recurrence
from wakeline_broker.core import machine
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.operations import bulk, schedules
from wakeline_broker.operations.bulk import Selection
from wakeline_broker.operations.caller import Caller
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import new, success
from wakeline_stores.sql.store import SqlStore
from wakeline_stores.sqlite import MemoryStore


@pytest.fixture
async def store(store_url):
    store = open_store(store_url, auto_migrate=True)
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

    await schedules.declare_schedules(
        Caller(broker), [Recurrence(id="s", every=60, job=new_job(), no_overlap=True)]
    )
    ids = [await tick(), str(uuid.uuid4()), str(uuid.uuid4())]
    for job_id in ids[1:]:
        await schedules.trigger_schedule(Caller(broker), "s", job_id)

    await bulk.cancel_jobs(Caller(broker), Selection([id for id in ids if id != ids[running]]))
    if requeued:
        await bulk.cancel_jobs(Caller(broker), Selection([ids[running]]))
        ids.append(await tick())
        await bulk.cancel_jobs(Caller(broker), Selection([ids[-1]]))
        await bulk.requeue_jobs(Caller(broker), Selection([ids[running]]))
    assert await tick() == ids[-1]
    await bulk.cancel_jobs(Caller(broker), Selection([ids[running]]))
    assert await tick() not in ids


class Timeline:
    """A broker with the schedule "s", on a clock that moves a tick at a time."""

    def __init__(self, store):
        self.store, self.time = store, 60_000.0
        self.broker = Broker(store, clock=Clock(lambda: self.time, lambda: self.time))

    async def declare(self, no_overlap=True):
        job = new("template")
        await schedules.declare_schedules(
            Caller(self.broker), [Recurrence(id="s", every=60, job=job, no_overlap=no_overlap)]
        )

    async def trigger(self):
        await schedules.trigger_schedule(Caller(self.broker), "s", job_id := str(uuid.uuid4()))
        return job_id

    async def act(self, action, *ids):
        for start in range(0, len(ids), bulk.BATCH):
            batch = ids[start : start + bulk.BATCH]
            done = await getattr(bulk, f"{action}_jobs")(Caller(self.broker), Selection(batch))
            assert len(done.changed) == len(batch)

    async def ticks(self):
        """Whether the next tick makes a job."""
        [before] = await self.store.schedules()
        self.time += 60
        await self.broker.ticker.tick()
        [after] = await self.store.schedules()
        return after.last_job_id != before.last_job_id

    async def old_job(self):
        """A cancelled job that is not the schedule's last."""
        await self.declare()
        await self.act("cancel", *(ids := [await self.trigger(), await self.trigger()]))
        await self.act("cancel", await self.trigger())
        return ids[0]


@pytest.fixture
def timeline(store):
    return Timeline(store)


async def test_a_tick_waits_for_a_requeue_whose_broker_fails_as_it_commits(timeline, monkeypatch):
    job_id, apply = await timeline.old_job(), timeline.store.apply

    async def apply_and_fail(*arguments):
        await apply(*arguments)
        raise ConnectionResetError

    monkeypatch.setattr(timeline.store, "apply", apply_and_fail)
    with pytest.raises(Refusal):
        await bulk.requeue_jobs(Caller(Broker(timeline.store)), Selection([job_id]))

    assert not await timeline.ticks()


async def test_a_tick_that_was_decided_before_a_requeue_is_dropped(timeline, monkeypatch):
    job_id, save = await timeline.old_job(), timeline.store.save_schedules

    async def requeue_and_save(*arguments):
        monkeypatch.undo()
        [job] = await timeline.store.load(ids=[job_id])
        await timeline.store.apply([machine.requeue(job, NOW)], NOW)
        return await save(*arguments)

    monkeypatch.setattr(timeline.store, "save_schedules", requeue_and_save)
    assert not await timeline.ticks()
    assert not await timeline.ticks()


@pytest.mark.parametrize("change", ["forbids overlap later", "is removed and declared again"])
async def test_a_tick_waits_for_jobs_from_before_a_change_of_the_schedule(timeline, change):
    await timeline.declare(no_overlap=False)
    first = await timeline.trigger()
    await timeline.act("cancel", await timeline.trigger())
    if "removed" in change:
        await schedules.remove_schedule(Caller(timeline.broker), "s")
    await timeline.declare()

    assert not await timeline.ticks()
    await timeline.act("cancel", first)
    assert await timeline.ticks()


@pytest.mark.drill
async def test_a_tick_waits_for_the_first_of_any_number_of_requeued_jobs(timeline):
    await timeline.declare(no_overlap=False)
    ids = [await timeline.trigger() for _ in range(1100)]
    await timeline.declare()
    for action in ("cancel", "requeue"):
        await timeline.act(action, *ids)
    await timeline.act("cancel", *ids[1:])

    assert not await timeline.ticks()
    await timeline.act("cancel", ids[0])
    assert await timeline.ticks()


async def test_a_tick_has_only_unfinished_jobs_to_look_at(timeline, store):
    async def remembered():
        while await timeline.broker.dependencies.release():
            pass
        return len(await store.read(lambda db: db.fetch("SELECT seq FROM wl.schedule_jobs")))

    await timeline.declare()
    ids = [await timeline.trigger() for _ in range(5)]
    await timeline.act("cancel", *ids[:4])
    await timeline.act("delete", ids[0])
    await timeline.act("requeue", *ids[1:3])
    assert await remembered() == 3
    await store.succeed_many([success(lease) for lease in await drain(store)], NOW)
    assert await remembered() == 0
    assert await timeline.ticks()


async def test_a_store_that_cannot_say_whether_a_schedule_is_busy_is_searched(monkeypatch):
    monkeypatch.delattr(SqlStore, "busy_schedules")
    monkeypatch.delattr(SqlStore, "save_schedules")
    timeline = Timeline(type("Plain", (MemoryStore,), {})())  # A class that isinstance has not met.
    job_id = await timeline.old_job()
    await timeline.store.enqueue([new("unrelated")], NOW)
    await timeline.act("requeue", job_id)

    assert not await timeline.ticks()
    await timeline.act("cancel", job_id)
    assert await timeline.ticks()
    await timeline.store.close()
