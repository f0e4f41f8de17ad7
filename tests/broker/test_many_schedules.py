"""Many schedules that share a tick."""

import asyncio
from collections import Counter

import pytest

from harness.specimen import NOW, new_job
from wakeline_broker.contract import Recurrence, Schedule, ScheduleChange, State
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.stores import open_store
from wakeline_protocol import cron


@pytest.fixture
async def store(store_url):
    store = open_store(store_url, auto_migrate=True)
    yield store
    await store.close()


async def declare(store, count, job, **options):
    timings = (Recurrence(id=f"s{n}", cron="* * * * *", job=job, **options) for n in range(count))
    schedules = (Schedule(recurrence=each, created_at=0, next_tick=NOW) for each in timings)
    await store.save_schedules([*map(ScheduleChange, schedules)], NOW)


def counting(monkeypatch, *targets):
    calls = Counter()
    for owner, name in targets:

        def counted(*arguments, name=name, real=getattr(owner, name)):  # noqa: B008
            calls[name] += 1
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return calls


def tick(store, now):
    return Broker(store, clock=Clock(lambda: now, lambda: now)).ticker.tick()


async def waiting(store):
    return sum(each.jobs for each in await store.counts() if each.state is State.SCHEDULED)


@pytest.mark.parametrize("no_overlap", [False, True])
async def test_a_thousand_ticks_share_a_commit_and_a_reading_of_cron(
    store, monkeypatch, no_overlap
):
    await declare(store, 1001, new_job(), no_overlap=no_overlap)
    calls = counting(monkeypatch, (store, "write"), (cron, "ticks_after"), (cron, "ticks_before"))
    await tick(store, NOW)
    assert calls["write"] <= 5  # On PostgreSQL the reads count too.
    assert calls["ticks_after"] + calls["ticks_before"] <= 2
    assert await waiting(store) == 1001

    await asyncio.gather(tick(store, NOW + 60), tick(store, NOW + 60))
    assert await waiting(store) == (1001 if no_overlap else 2002)


async def test_ticks_with_large_payloads_are_split_among_commits(store, monkeypatch):
    await declare(store, 4, new_job(payload=bytes(600_000)))
    calls = counting(monkeypatch, (store, "save_schedules"))
    await tick(store, NOW)
    assert (calls["save_schedules"], await waiting(store)) == (2, 4)
