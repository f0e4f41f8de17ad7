"""Searches by worker, schedule, duration and short id, and the totals of errors."""

import itertools
from functools import partial

from msgspec.structs import replace

from harness.backlogs import jobs
from stores import test_hot_paths
from stores.test_derived_tables import migrate_again
from stores.test_sqlite_steps import steps
from wakeline_broker.contract import (
    FAILED,
    TERMINAL,
    Failure,
    JobFilter,
    Origin,
    Recurrence,
    Schedule,
    Span,
    State,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import (
    AUDIT,
    NOW,
    bury,
    get,
    id_of,
    labels_of,
    new,
    requeue,
    search,
    start,
    success,
    take,
    wanting,
)
from wakeline_stores.sql.jobs import search as searching

store, pages = test_hot_paths.store, test_hot_paths.pages


async def tick(store, schedule_id, label):
    recurrence = Recurrence(id=schedule_id, every=60, job=new("template"))
    schedule = Schedule(recurrence=recurrence, created_at=NOW, next_tick=NOW)
    await store.save_schedule(schedule, NOW, new(label, origin=Origin(schedule_id, NOW)))


async def test_every_pair_of_filters_finds_what_the_contract_says(
    store_url, make_store, monkeypatch
):
    monkeypatch.setattr(searching, "_BUDGET", 2)
    monkeypatch.setattr(searching, "_BUDGET_IN_ONE_TABLE", 3)
    store = make_store(store_url)
    await tick(store, "nightly", "a")
    await tick(store, "hourly", "b")
    await store.enqueue([new("c", tags=("t",)), new("d", key="k"), new("e"), new("f")], NOW)
    leases = {lease.job_id: lease for lease in await drain(store)}
    await store.succeed_many([success(leases[id_of("a")])], NOW + 10)
    await store.succeed_many([success(leases[id_of("c")])], NOW + 1)
    await bury(store, "d")
    await store.enqueue([new("g")], NOW + 1)
    every = await search(store)
    worker_id = (await get(store, "a")).worker_id
    assert labels_of(await search(store, min_duration=5, now=NOW + 4)) == ["a"]
    assert labels_of(await search(store, schedule_id="hourly")) == ["b"]

    assert (await store.find(JobFilter(name="misspelt"), Span(), 9)).rest is None

    criteria = [
        *({"worker_id": each} for each in (worker_id, "other")),
        *({"states": each} for each in (FAILED, TERMINAL, {State.LEASED}, {State.SCHEDULED})),
        *({"min_duration": 3}, {"max_duration": 3}, {"schedule_id": "nightly"}, {"tag": "t"}),
        *({"id_suffix": id_of("c")[-8:]}, {"name": "job"}, {"until": NOW + 1}, {"key": "k"}),
    ]
    for one, other in itertools.combinations_with_replacement(criteria, 2):
        fields = one | other | {"now": NOW + 4}
        assert await search(store, **fields) == [*filter(JobFilter(**fields).matches, every)], (
            fields
        )


async def test_the_migration_finds_the_runs_and_the_errors_of_version_1(store_url, make_store):
    store = make_store(store_url)
    await tick(store, '"odd"', "a")
    await drain(store)
    await bury(store, "a")
    groups = await store.error_groups("", 10)
    migrate_again(store, store_url, "DELETE FROM wl.schedule_runs", "DELETE FROM wl.error_totals")

    assert labels_of(await search(store, schedule_id='"odd"')) == ["a"]
    assert await store.error_groups("", 10) == groups != []


async def test_the_totals_of_errors_follow_requeues_deletions_and_purges(store_url, make_store):
    store = make_store(store_url)
    for label in "abcd":
        await start(store, label)
        await bury(store, label, Failure("OSError", "port 80"))

    async def counted():
        return [(group.jobs, group.example_job_id) for group in await store.error_groups("", 9)]

    assert await counted() == [(4, id_of("d"))]
    await requeue(store, "d")
    await store.delete([(await get(store, "c")).seq], AUDIT)
    assert await counted() == [(2, id_of("b"))]
    await store.purge(State.DEAD_LETTERED, NOW + 1, 10)
    assert not await store.read(lambda db: db.fetch("SELECT 1 FROM wl.error_totals"))


async def check_costs(store, cost_of, monkeypatch):
    monkeypatch.setattr(searching, "_BUDGET", 100)
    monkeypatch.setattr(searching, "_BUDGET_IN_ONE_TABLE", 100)
    await tick(store, "old", "a")
    await drain(store)
    await bury(store, "a", Failure("OSError", "old"))
    filters = [
        JobFilter(frozenset(states), **fields)
        for states in ((), FAILED, [State.SUCCEEDED])
        for fields in (
            *({"worker_id": "absent"}, {"min_duration": 99}, {"schedule_id": "old"}),
            *({"id_suffix": "absent"}, {"error_group": "absent"}, {"name": "absent"}, {}),
            {"error_group": "OSError: old"},
        )
    ]

    async def costs_after_more():
        await store.enqueue(jobs(600), NOW)
        leases = await take(store, wanting(600))
        await store.succeed_many([success(lease) for lease in leases[::2]], NOW)
        running = await store.load(ids=[lease.job_id for lease in leases[1::2]])
        ends = [machine.cancel(replace(job, state=State.SCHEDULED), NOW) for job in running]
        dead = [
            replace(end, before=job, after=replace(end.after, state=State.DEAD_LETTERED))
            for job, end in zip(running, ends, strict=True)
        ]
        assert all(await store.apply(dead, NOW))
        calls = [store.find(each, Span(), 10) for each in filters]
        calls += [store.error_groups("", 10), store.latest_runs(["old"], 5)]
        return [(await cost_of(call))[1] for call in calls]

    before = await costs_after_more()
    for _ in range(2):
        await costs_after_more()
    for few, many in zip(before, await costs_after_more(), strict=True):
        assert 0 < many < 1.6 * few  # With four times the jobs.


async def test_more_jobs_add_no_steps_to_a_search_on_sqlite(make_store, monkeypatch):
    store = make_store("memory://")
    await check_costs(store, partial(steps, store), monkeypatch)


async def test_more_jobs_add_few_pages_to_a_search_on_postgres(store, pages, monkeypatch):
    await check_costs(store, pages, monkeypatch)
