"""Tables that version 1 lacked, and that its migration fills from what it did keep."""

import sqlite3
from contextlib import closing

import psycopg

from wakeline_broker.contract import Origin, Recurrence, Schedule, State
from wakeline_stores.conformance.flow_moves import after, drain, finish, resolve, states
from wakeline_stores.conformance.moves import AUDIT, NOW, bury, cancel, get, new, requeue


def migrate_again(store, url, *statements):
    """Take away what version 1 would not have written, and run the second script."""
    script = store.schema.render("".join(f"{each};" for each in statements))
    script += store.schema_scripts()[1]
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(script)


async def rows(store, table):
    return len(await store.read(lambda db: db.fetch(f"SELECT seq FROM wl.{table}")))


async def test_a_parent_that_version_1_deleted_succeeded_only_if_a_child_got_past_it(
    store_url, make_store
):
    store = make_store(store_url)
    children = [after("x", "a"), after("y", "b"), after("z", "c")]
    await store.enqueue_graph([*map(new, "abc"), *children], NOW)
    parents = await drain(store)
    await finish(store, "a")
    await resolve(store)
    await drain(store)
    await finish(store, "b")
    for label in "cx":
        await bury(store, label)
    await resolve(store)
    await cancel(store, "y")
    await store.delete([parent.seq for parent in parents], AUDIT)
    migrate_again(store, store_url, "DELETE FROM wl.succeeded_parents")

    await requeue(store, *"xyz")
    await resolve(store)
    assert await states(store, "xyz") == [State.SCHEDULED, State.SCHEDULED, State.CANCELLED]
    for label, left in (("x", 1), ("y", 0)):
        await cancel(store, label)
        await store.delete([(await get(store, label)).seq], AUDIT)
        assert await rows(store, "succeeded_parents") == left


async def test_a_schedule_waits_for_the_jobs_that_version_1_made(store_url, make_store):
    store = make_store(store_url)
    for label in "abc":
        recurrence = Recurrence(id=f'"{label}"', every=60, job=new("template"))
        job = new(label, origin=Origin(schedule_id=recurrence.id, tick=NOW))
        await store.save_schedule(
            Schedule(recurrence=recurrence, created_at=NOW, next_tick=NOW), NOW, job
        )
        if label == "a":
            await drain(store)
    await cancel(store, "c")
    forget = [f"UPDATE wl.{table} SET has_children = false" for table in ("waiting", "leases")]
    migrate_again(store, store_url, "DELETE FROM wl.schedule_jobs", *forget)

    assert await store.busy_schedules(['"a"', '"b"', '"c"']) == {'"a"', '"b"'}
    await drain(store)
    for label in "ab":
        await finish(store, label)
    await resolve(store)
    assert await rows(store, "schedule_jobs") == 0
