"""The ways in which many queues can hold jobs and have none to start."""

from functools import partial

from harness.backlogs import jobs
from wakeline_broker.contract import Limits, Queue, Rate
from wakeline_stores.conformance.moves import retried, take, wanting

DAY = 86400


async def _later(store, queues, now, key):
    await store.enqueue([jobs(1, queue=q, key=key, due_at=now + DAY)[0] for q in queues], now)


async def _paused(store, queues, now):
    for queue in queues:
        await store.save_queue(Queue(queue, 1, paused_until=now + DAY))
    await store.enqueue([jobs(1, queue=queue, due_at=now)[0] for queue in queues], now)


async def _held(store, queues, now, limits, key=""):
    """Starts one of each queue's two jobs."""
    leases = []
    for queue in queues:
        await store.save_queue(Queue(queue, 1, limits))
        await store.enqueue(jobs(2, queue=queue, key=key, due_at=now), now)
        leases += await take(store, wanting(queue=queue, lease_seconds=DAY), now)
    return leases


async def _behind_a_retry(store, queues, now):
    leases = await _held(store, queues, now, Limits(ordered=True), key="k")
    started = await store.load(seqs=[lease.seq for lease in leases])
    await store.apply([retried(job, now + DAY) for job in started], now)
    for queue in queues:
        await take(store, wanting(queue=queue), now)


IDLE = {
    "keyed, due tomorrow": partial(_later, key="k"),
    "due tomorrow": partial(_later, key=""),
    "paused": _paused,
    "concurrency": partial(_held, limits=Limits(concurrency=1)),
    "rate": partial(_held, limits=Limits(rate=Rate(1, DAY))),
    "per key": partial(_held, limits=Limits(per_key=1), key="k"),
    "behind a retry": _behind_a_retry,
}
"""Each takes a store, the queues' names and the time."""


def names(count):
    return [f"idle-{n}" for n in range(count)]
