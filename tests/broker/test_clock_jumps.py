"""Jumps of the date, on virtual time, where a test may assert how long things take."""

import asyncio
import functools
import inspect
from itertools import pairwise

import pytest

from harness.backlogs import jobs
from harness.specimen import new_job
from wakeline_broker.contract import (
    Beat,
    JobFilter,
    Limits,
    Queue,
    Rate,
    Reason,
    Recurrence,
    Retry,
    Span,
    State,
    TransitionFilter,
)
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.schedules import declare_schedules, pause_schedule, resume_schedule
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.shell.maintenance.retention import Retention
from wakeline_broker.shell.observing.consumer import Consumer
from wakeline_broker.shell.runtime import Timing
from wakeline_broker.testing.loop import VirtualLoop
from wakeline_stores.conformance.moves import new, success, take, wanting
from wakeline_stores.sqlite import MemoryStore

LEASE, HOUR, DAY = 30, 3600, 86400
MIDNIGHT = 20_000 * DAY
JUMPS = [45, HOUR, 365 * DAY, -45, -HOUR, -365 * DAY]


class Site:
    """Brokers on one store, under one date."""

    def __init__(self, retention=None, poll=5):
        self.store, self.brokers, self._jumps = MemoryStore(), [], 0.0
        self.elapsed = asyncio.get_running_loop().time
        self._settings = (Timing(LEASE, poll), retention)

    def date(self):
        return MIDNIGHT + self.elapsed() + self._jumps

    def now(self):
        return self.brokers[-1].runtime.now()

    async def start(self):
        broker = Broker(self.store, *self._settings, clock=Clock(self.elapsed, self.date))
        await broker.start()
        self.brokers.append(broker)
        await asyncio.sleep(0.01)
        return self

    async def jump(self, seconds, when="running"):
        if when == "between runs":
            await self.brokers.pop().close()
            await asyncio.sleep(2)
        self._jumps += seconds
        if when != "running":
            await self.start()

    async def lease(self, **fields):
        await self.store.enqueue([new("job", due_at=self.now(), **fields)], self.now())
        [lease] = await take(self.store, wanting(lease_seconds=LEASE), self.now())
        return lease

    async def renew(self, lease, seconds):
        for _ in range(seconds // 10):
            await asyncio.sleep(10)
            await self.brokers[-1].leases.heartbeat(
                [Beat(lease.seq, lease.attempt, lease.worker_id)]
            )

    async def reasons(self, lease):
        [job] = await self.store.load(seqs=[lease.seq])
        return [each.reason for each in await self.store.timeline(job.id, 10)]

    async def ticks(self, seconds, step=1):
        """The date and tick of each job that a schedule makes in this time."""
        known, made = set(await self._all_ticks()), []
        for _ in range(seconds // step):
            await asyncio.sleep(step)
            made += [(self.date(), tick) for tick in await self._all_ticks() if tick not in known]
            known.update(tick for _, tick in made)
        assert len(await self._all_ticks()) == len(known), "a tick fired twice"
        return made

    async def _all_ticks(self):
        found = await self.store.find(JobFilter(), Span(oldest_first=True), 1000)
        return [job.origin.tick for job in found.jobs]


def virtual(test):
    @functools.wraps(test)
    def run(**arguments):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(**arguments))

    run.__signature__ = inspect.signature(test)
    del run.__wrapped__
    return run


def every_jump(test):
    whens = ["running", "between runs", "as another broker starts"]
    return pytest.mark.parametrize("when", whens)(pytest.mark.parametrize("jump", JUMPS)(test))


@every_jump
@virtual
async def test_a_healthy_attempt_keeps_its_lease_and_its_time(jump, when):
    site = await Site().start()
    lease = await site.lease(timeout=200)
    await site.renew(lease, 40)
    await site.jump(jump, when)
    await site.renew(lease, 150)
    assert await site.reasons(lease) == [Reason.ENQUEUED, Reason.CLAIMED]

    await site.renew(lease, 90)
    assert (await site.reasons(lease))[-1] is Reason.TIMED_OUT


@every_jump
@virtual
async def test_a_dead_workers_job_is_due_again_within_two_leases(jump, when):
    site = await Site().start()
    lease = await site.lease()
    await site.renew(lease, 40)
    await site.jump(jump, when)
    await asyncio.sleep(2 * LEASE)
    assert (await site.reasons(lease))[-1] is Reason.EXPIRED
    assert len(await take(site.store, wanting(), site.now())) == 1


@every_jump
@pytest.mark.parametrize("timing", [{"every": 60}, {"cron": "* * * * *"}], ids=["every", "cron"])
@virtual
async def test_a_schedule_keeps_its_pace_and_repeats_no_tick(jump, when, timing):
    site = await Site().start()
    await declare_schedules(Caller(site.brokers[0]), [Recurrence(id="s", job=new_job(), **timing)])
    before = await site.ticks(130, step=5)
    await site.jump(jump, when)
    after = await site.ticks(300, step=5)
    assert (len(before), 4 <= len(after) <= 6) == (2, True)
    assert all(a[1] < b[1] for a, b in pairwise(before + after))


@virtual
async def test_a_time_of_day_that_the_date_passes_twice_fires_once_and_is_kept_to():
    site = await Site().start()
    await declare_schedules(
        Caller(site.brokers[0]), [Recurrence(id="s", job=new_job(), cron="1 0,1 * * *")]
    )
    assert len(await site.ticks(300, step=10)) == 1
    await site.jump(-1800)
    [(date, tick)] = await site.ticks(5300, step=10)
    assert tick == MIDNIGHT + HOUR + 60
    assert tick <= date < tick + 15


@pytest.mark.parametrize("how", ["declared", "resumed", "changed"])
@virtual
async def test_a_time_of_day_that_is_asked_for_after_a_jump_back_is_not_passed_over(how):
    site = await Site().start()
    caller = Caller(site.brokers[0])
    wanted = Recurrence(id="s", job=new_job(), cron="5 0 * * *")
    if how == "resumed":
        await declare_schedules(caller, [wanted])
        await pause_schedule(caller, "s")
    elif how == "changed":
        await declare_schedules(caller, [Recurrence(id="s", job=new_job(), cron="0 9 * * *")])
    await asyncio.sleep(400)
    await site.jump(-400)
    await asyncio.sleep(10)
    await (
        resume_schedule(caller, "s") if how == "resumed" else declare_schedules(caller, [wanted])
    )
    [(date, tick)] = await site.ticks(400, step=10)
    assert MIDNIGHT + 300 == tick <= date < tick + 15


@pytest.mark.parametrize("when", ["running", "between runs"])
@pytest.mark.parametrize("declared", ["before", "afterwards"])
@pytest.mark.parametrize(("cron", "ticks"), [("*/5 * * * *", [300, 600]), ("10 0 * * *", [600])])
@virtual
async def test_cron_goes_by_the_date_again_after_the_clock_was_a_year_ahead(
    when, declared, cron, ticks
):
    site, recurrence = await Site().start(), Recurrence(id="s", job=new_job(), cron=cron)
    if declared == "before":
        await declare_schedules(Caller(site.brokers[-1]), [recurrence])
    await site.jump(365 * DAY + 7 * HOUR + 77, when)
    await asyncio.sleep(60)
    await site.jump(-365 * DAY - 7 * HOUR - 77, when)
    await asyncio.sleep(10)
    await declare_schedules(Caller(site.brokers[-1]), [recurrence])
    made = await site.ticks(700, step=10)
    assert [tick - MIDNIGHT for _, tick in made] == ticks
    assert all(tick <= date < tick + 15 for date, tick in made)


@pytest.mark.parametrize("when", ["running", "between runs"])
@virtual
async def test_what_was_due_or_waiting_before_a_jump_back_waits_no_longer(when):
    site = await Site().start()
    await asyncio.sleep(8)
    store, now = site.store, site.now()
    await store.save_queue(Queue("main", 1, Limits(rate=Rate(1, 10), per_key=5)))
    due = [new(f"job-{n}", due_at=now, key="k") for n in range(3)]
    await store.enqueue([*due, new("backing off", due_at=now + 40)], now)
    assert len(await take(store, wanting(9, lease_seconds=DAY), now)) == 1

    await site.jump(-HOUR, when)
    started = 0
    for _ in range(50):
        await asyncio.sleep(1)
        started += len(await take(store, wanting(9, lease_seconds=DAY), site.now()))
    assert started == 3


@virtual
async def test_the_time_gets_level_with_the_date_again():
    site = await Site().start()
    await site.jump(-100)
    await asyncio.sleep(10)
    assert site.now() - site.date() > 90
    await asyncio.sleep(1000)
    assert site.now() == pytest.approx(site.date(), abs=1e-3)


@pytest.mark.parametrize("when", ["running", "between runs", "as another broker starts"])
@virtual
async def test_a_date_that_was_lost_and_is_found_again_leaves_no_trace(when):
    site = await Site().start()
    await site.jump(-MIDNIGHT + DAY, "between runs")
    await asyncio.sleep(20)
    assert site.now() > MIDNIGHT
    await site.jump(MIDNIGHT - DAY, when)
    await asyncio.sleep(600)
    for broker in site.brokers:
        assert broker.runtime.now() == pytest.approx(site.date(), abs=1e-3)


@pytest.mark.parametrize("jump", [DAY, -DAY])
@virtual
async def test_retention_counts_true_time(jump):
    site = await Site(Retention(succeeded=300, feed=300)).start()
    await site.store.enqueue(jobs(1), site.now())
    [lease] = await take(site.store, wanting(), site.now() + DAY * 1e4)
    await site.store.succeed(success(lease), site.now())
    await site.jump(jump)
    await asyncio.sleep(280)
    assert [job.state for job in await site.store.load(seqs=[lease.seq])] == [State.SUCCEEDED]
    await asyncio.sleep(100)
    assert await site.store.load(seqs=[lease.seq]) == []


@pytest.mark.parametrize("jump", [HOUR, -HOUR])
@virtual
async def test_a_cursor_stays_with_a_live_consumer_and_leaves_a_dead_one(jump):
    site, active = await Site().start(), []

    def consume(name):
        async def send(is_active, transitions=(), lost=None):
            active.extend([name] * is_active)

        wish = Subscription("observer", name, TransitionFilter(), False, Retry(3, 1, 1))
        consumer = Consumer(site.brokers[0].runtime, site.brokers[0].feed, wish)
        task = asyncio.create_task(consumer.run(send))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return consumer

    async def speak(seconds, *consumers):
        for _ in range(seconds // 10):
            await asyncio.sleep(10)
            for consumer in consumers:
                consumer.hear(0, None)

    first = consume("first")
    await speak(10, first)
    standby = consume("standby")
    await site.jump(jump)
    await speak(90, standby, first)
    assert active == ["first"]
    await speak(50, standby)
    assert active == ["first", "standby"]
