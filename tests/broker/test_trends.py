"""The counts behind the charts: written once, by every broker, and kept for 30 days."""

import pytest

from harness import aeventually
from wakeline_broker.access import Permission, Principal
from wakeline_broker.contract import Activity, Run, StoreFull, StoreUnreachable
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.core.trends import DAY, HOUR, KEPT, PERIODS
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.trends import get_activity
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.shell.maintenance import trend_writer
from wakeline_broker.shell.runtime import Timing
from wakeline_broker.stores import open_store


@pytest.fixture
def time():
    return [1000.0 * DAY + 5]


@pytest.fixture
async def store():
    yield (store := open_store("memory://"))
    await store.close()


@pytest.fixture
def broker(store, time):
    return Broker(store, Timing(poll_interval=0.002), clock=Clock(lambda: time[0], lambda: time[0]))


def succeed(broker, queue="mail", name="send", jobs=1):
    now = broker.runtime.now()
    broker.runtime.stats.succeeded([Run(queue, name, now - 2, jobs)], now)


async def total(caller, period="1h", queue="", name=""):
    caller = Caller(caller) if isinstance(caller, Broker) else caller
    whole = Activity()
    for bar in (await get_activity(caller, period, queue, name)).bars:
        whole.add(bar)
    return whole


@pytest.mark.parametrize("period", PERIODS)
async def test_each_period_counts_by_queue_and_by_name_beyond_the_metrics_labels(broker, period):
    for n in range(300):
        succeed(broker, f"queue {n % 150}", f"name {n % 100}")
    await broker.trends.write()
    assert await total(broker, period) == Activity(300, runs=300, ran=600, longest_run=2)
    chosen = [("queue 149", ""), ("", "name 99"), ("queue 149", "name 99"), ("queue 0", "name 1")]
    assert [(await total(broker, period, *each)).succeeded for each in chosen] == [2, 3, 1, 0]


async def test_a_limited_caller_is_given_the_sum_of_its_own_queues_only(broker):
    for queue, jobs in (("a", 1), ("b", 2), ("c", 4)):
        succeed(broker, queue, jobs=jobs)
    await broker.trends.write()

    def reaching(queues):
        return Caller(broker, Principal("narrow", frozenset(Permission), frozenset(queues)))

    assert (await total(reaching("ab"))).succeeded == 3
    assert (await total(reaching("ab"), name="send")).succeeded == 3
    assert await total(reaching([])) == await total(reaching([""])) == Activity()
    with pytest.raises(Refusal, match="does not reach 'c'"):
        await total(reaching("ab"), queue="c")


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("fault", [StoreUnreachable("cut"), StoreFull("full")])
async def test_a_write_that_fails_counts_once_and_turns_no_job_away(
    broker, store, monkeypatch, fault, committed
):
    add = store.add_activity

    async def failing(*arguments):
        if committed:
            await add(*arguments)
        raise fault

    monkeypatch.setattr(store, "is_transient", lambda each: each is fault)
    monkeypatch.setattr(store, "add_activity", failing)
    for _ in range(2):
        succeed(broker)
        with pytest.raises(Refusal):
            await broker.trends.write()
    assert broker.runtime.health.ready
    monkeypatch.setattr(store, "add_activity", add)
    await broker.trends.write()
    assert (await total(broker)).succeeded == 2


async def test_a_broker_that_stops_writes_what_it_has_counted(broker):
    succeed(broker)
    await broker.close()
    assert (await total(broker)).succeeded == 1


async def test_old_buckets_go_and_each_period_is_still_whole(broker, store, time):
    for _ in range(35 * 4):
        time[0] += 6 * HOUR
        succeed(broker)
        await broker.trends.write()
    await broker.trends.trim()
    assert [(await total(broker, period)).succeeded for period in PERIODS] == [1, 1, 1, 4, 28, 120]
    kept = [len(await store.activity(step, [""], "", 0)) for step in KEPT]
    assert kept == [1, 1, 5, 29, 121]


async def test_a_clock_that_jumps_forwards_deletes_nothing(broker, store):
    succeed(broker)
    await broker.trends.write()
    broker.runtime.clock.set(90 * DAY)
    broker.runtime.clock.note_skip(90 * DAY)
    await broker.trends.trim()
    assert all([await store.activity(step, [""], "", 0) for step in KEPT])


async def test_a_running_broker_writes_and_trims_by_itself(broker, store, time):
    async def kept():
        return await store.activity(min(KEPT), [""], "", 0)

    async def gone():
        time[0] += trend_writer._TRIM_EVERY
        return not await kept()

    broker.runtime.health.spawn(broker.trends.run)
    succeed(broker)
    await aeventually(kept)
    await aeventually(gone)
    await broker.close()
