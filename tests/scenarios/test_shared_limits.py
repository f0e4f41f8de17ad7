import asyncio
from itertools import accumulate

import pytest

from harness import aeventually
from wakeline import State
from wakeline.v1.types_pb2 import STATE_LEASED
from wakeline.worker import Worker


@pytest.fixture
def apps(store_url, start_quick_broker, make_app):
    """Two apps, with a broker each where the store can have two."""
    brokers = [start_quick_broker(store_url, lease=60)]
    if store_url.startswith("postgres"):
        brokers.append(start_quick_broker(store_url, lease=60))
    return [make_app(brokers[0].address), make_app(brokers[-1].address)]


async def work_off(apps, jobs, *, workers, slots):
    async def all_succeeded():
        return sum([each.counts[State.SUCCEEDED] async for each in apps[0].admin.queues()]) == jobs

    crew = [Worker(apps[n % 2], concurrency=slots) for n in range(workers)]
    async with asyncio.TaskGroup() as tasks:
        for worker in crew:
            tasks.create_task(worker.run())
        await aeventually(lambda: all(worker.ready for worker in crew), "the workers")
        await apps[0].aenqueue_many([apps[0].call("job")] * jobs)
        await aeventually(all_succeeded, "every job to succeed", interval=0.2)
        for worker in crew:
            worker.stop()


def most_leases_at_once(client):
    changes = (each for each in client.feed() if each.reason != "enqueued")
    return max(accumulate(1 if each.state == STATE_LEASED else -1 for each in changes))


@pytest.mark.drill
async def test_many_workers_on_two_brokers_never_hold_two_leases_under_a_limit_of_one(
    apps, connect
):
    running = []

    async def job():
        running.append(None)
        await asyncio.sleep(0.002)
        assert len(running) == 1
        running.pop()

    for app in apps:
        app.queue("default", concurrency=1)
        app.job("job")(job)
    await work_off(apps, 80, workers=8, slots=4)
    assert most_leases_at_once(connect(apps[0].url)) == 1
    assert {job.attempt for job in apps[0].admin.jobs(name="job")} == {1}


@pytest.mark.parametrize("limit", [None, 40])
async def test_forty_slots_are_kept_full_with_and_without_a_limit_of_forty(apps, connect, limit):
    full_house = asyncio.Barrier(40)

    async def job():
        await full_house.wait()

    for app in apps:
        app.queue("default", concurrency=limit)
        app.job("job")(job)
    await work_off(apps, 200, workers=4, slots=10)
    assert most_leases_at_once(connect(apps[0].url)) == 40
