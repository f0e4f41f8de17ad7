"""A little of everything that a store keeps, and a way to read it all back."""

import uuid

from msgspec import Struct
from msgspec.structs import replace

from wakeline_broker import contract as c
from wakeline_broker.core import flow, machine

NOW = 1_700_000_000.0
FAILURE = c.Failure("ValueError", "it's «bad»", "Traceback:\n\tline 1")
HOLDER, STEP, SUSPECT = (str(uuid.UUID(int=n)) for n in (20, 21, 22))


def new_job(**fields):
    return c.NewJob(
        **{"id": str(uuid.uuid4()), "name": "work", "queue": "default", "due_at": NOW} | fields
    )


async def claim(store, slots=1, stamp=0):
    declared = (c.Declaration("work", c.Retry(3, 1, 60)),)
    wanted = c.Claim("default", declared, ["worker"] * slots, 30, 1 << 20, flow, stamp)
    return (await store.claim(wanted, NOW + 1)).leases


async def populate(store):
    jobs = [
        new_job(
            id=str(uuid.UUID(int=n)),
            payload=bytes([0, 255, n]),
            content_type="application/octet-stream",
            key="naïve 日本",
            tags=("a", "b'c"),
            priority=-n,
            timeout=60.0,
        )
        for n in range(1, 8)
    ]
    await store.enqueue(jobs, NOW)
    done, running, *failing = await claim(store, 6)
    await store.succeed(c.Success(done.seq, 1, "worker", b"\x00out", "text/plain"), NOW + 2)
    beat = c.Beat(running.seq, 1, "worker", c.Progress(0.5, "half"), b"\x00checkpoint")
    await store.renew([beat], 30, NOW + 2)
    fates = [
        (c.State.DEAD_LETTERED, c.Reason.ABORTED),
        (c.State.QUARANTINED, c.Reason.UNDECODABLE),
        (c.State.CANCELLED, c.Reason.CANCELLED),
        (c.State.SCHEDULED, c.Reason.FAILED),
    ]
    for lease, (state, reason) in zip(failing, fates, strict=True):
        [job] = await store.load(seqs=[lease.seq])
        times = {"ended_at": NOW + 3} if state in c.TERMINAL else {"due_at": NOW + 99}
        after = replace(job, state=state, revision=1, failures=1, failure=FAILURE, **times)
        assert await store.apply([c.Change(job, after, reason, FAILURE)], NOW + 3) == [True]

    page = await store.read_feed(0, c.TransitionFilter(), 100)
    observer = c.Observer(id="audit", filter=c.TransitionFilter(name="work"), position=9)
    await store.save_observer(observer, dead=c.DeadDelivery(page.transitions[2], FAILURE, NOW + 4))
    await store.save_workers([c.Worker("worker", ("work",), (), 8, NOW, NOW + 30)], NOW)
    await populate_capabilities(store)
    await populate_after_faults(store)
    # Its transition has no position yet.
    await store.enqueue([new_job(id=str(uuid.UUID(int=8)), due_at=NOW + 99)], NOW + 5)


async def populate_capabilities(store):
    audit = c.Audit(NOW, "zoë", "queue.limit", "default")
    limits = c.Limits(concurrency=5, rate=c.Rate(100, 1.0, 10), per_key=3)
    await store.save_queue(c.Queue("default", 1, override=limits), audit)
    recurrence = c.Recurrence(id="nightly", cron="0 3 * * *", job=new_job(id="", payload=b"\xff"))
    await store.save_schedule(c.Schedule(recurrence=recurrence, created_at=NOW, next_tick=NOW), NOW)
    await store.enqueue([new_job(id=HOLDER, queue="other", unique_key="once")], NOW)
    # Its parent has succeeded, and the edge has yet to be resolved.
    parent = c.Parent(str(uuid.UUID(int=1)), must_succeed=True)
    origin = c.Origin(workflow_id="flow", step="last", parents=1)
    step = new_job(id=STEP, queue="other", parents=(parent,), origin=origin)
    await store.enqueue_graph([step], NOW, c.Workflow("flow", "report", NOW))


async def populate_after_faults(store):
    """A suspect, and a feed that has jumped past a rewind."""
    await store.enqueue([new_job(id=SUSPECT, name="suspect")], NOW)
    wanted = c.Claim(
        "default", (c.Declaration("suspect", c.Retry(3, 1, 60)),), ["w"], 30, 9, flow, 7
    )
    await store.claim(wanted, NOW + 1)
    [job] = await store.load(ids=[SUSPECT])
    lapse = machine.expire(replace(job, expiries=1), 30, NOW + 31, 0, c.WorkerLeases(4, NOW))
    assert await store.apply([lapse], NOW + 31) == [True]
    await store.note_rewind(900, 1000, c.Audit(NOW, "wakeline", "store.rewound", "feed"))
    await store.read_feed_above(c.PositionFloor(1000), 0, c.TransitionFilter(), 0)


class Contents(Struct):
    jobs: list[c.Job]
    payloads: list[c.Content]
    outputs: list[c.Content | None]
    timelines: list[list[c.Transition]]
    counts: frozenset[c.Count]
    feed: c.FeedPage
    observers: list[c.Observer]
    dead_deliveries: list[c.DeadDelivery]
    workers: list[c.Worker]
    audit: list[c.Audit]
    queues: list[c.Queue]
    schedules: list[c.Schedule]
    workflows: list[c.Workflow]
    parents: list[c.ParentOutput]


async def contents(store):
    jobs = (await store.find(c.JobFilter(), c.Span(), 100)).jobs
    return Contents(
        jobs,
        [await store.content(job.id, "payload") for job in jobs],
        [await store.content(job.id, "output") for job in jobs],
        [await store.timeline(job.id, 100) for job in jobs],
        frozenset(await store.counts()),
        await store.read_feed(0, c.TransitionFilter(), 100),
        await store.observers(),
        await store.dead_deliveries("audit", 0, 100),
        await store.workers(NOW),
        await store.audit(100, 100),
        await store.queues(),
        await store.schedules(),
        await store.workflows(),
        await store.parents(STEP, 0, 100, 100),
    )


async def check_carries_on(store, before):
    """A new job gets a new seq and the next position, and the waiting ones go on."""
    [lease] = await claim(store)
    assert lease.payload == bytes([0, 255, 7])
    job = new_job()
    await store.enqueue([job], NOW + 6)
    [stored] = await store.load(ids=[job.id])
    assert stored.seq > max(each.seq for each in before.jobs)
    page = await store.read_feed(before.feed.head, c.TransitionFilter(), 100)
    assert [(each.position - before.feed.head, each.job_id) for each in page.transitions] == [
        (1, lease.job_id),
        (2, job.id),
    ]
    assert await store.enqueue([new_job(unique_key="once")], NOW + 6) == [HOLDER]
    [released] = await store.resolve_edges(machine.resolve, 10, NOW + 6)
    assert (released.after.id, released.after.state) == (STEP, c.State.SCHEDULED)
