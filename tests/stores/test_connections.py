"""How the PostgreSQL store looks after its connections and its locks."""

import asyncio

import asyncpg
import pytest

from harness import aeventually, specimen
from harness.postgres import query
from harness.specimen import NOW, new_job
from wakeline_broker.contract import StoreError
from wakeline_stores.sql import locks


async def backend(db):
    return (await db.fetch("SELECT pg_backend_pid()"))[0][0]


async def test_concurrent_first_uses_share_one_pool_that_closes(postgres_url, make_store):
    store = make_store(postgres_url)
    await asyncio.gather(*(store.time() for _ in range(20)), *(store.counts() for _ in range(20)))
    ours = """SELECT FROM pg_stat_activity
              WHERE datname = current_database() AND application_name = 'wakeline'"""
    assert 0 < len(query(postgres_url, ours)) <= 8
    await store.close()
    await aeventually(lambda: not query(postgres_url, ours))


async def test_a_cancelled_or_refused_read_keeps_its_connection(postgres_url, make_store):
    store = make_store(postgres_url)
    before = await store.read(backend)
    started = asyncio.Event()

    async def slow(db):
        started.set()
        await db.fetch("SELECT pg_sleep(0.1)")

    reading = asyncio.create_task(store.read(slow))
    await started.wait()
    reading.cancel()
    await aeventually(lambda: not store._pool._running)
    with pytest.raises(asyncpg.DivisionByZeroError):
        await store.read(lambda db: db.fetch("SELECT 1 / 0"))
    assert await store.read(backend) == before


async def test_a_deadlock_is_run_again_whole(postgres_url, make_store):
    store = make_store(postgres_url)
    holding = {"a": asyncio.Event(), "b": asyncio.Event()}
    runs = []

    async def cross(db, first, second):
        runs.append(first)
        await db.lock(locks.queues([first]))
        holding[first].set()
        await holding[second].wait()
        await db.lock(locks.queues([second]))

    await asyncio.gather(
        store.write(lambda db: cross(db, "a", "b")), store.write(lambda db: cross(db, "b", "a"))
    )
    assert len(runs) == 3


@pytest.mark.parametrize("mid_statement", [False, True])
@pytest.mark.drill
async def test_a_broker_that_stalls_with_a_lock_loses_it(mid_statement, postgres_url, make_store):
    frozen, other = make_store(postgres_url), make_store(postgres_url)
    await other.enqueue([new_job()], NOW)
    locked, thawed = asyncio.Event(), asyncio.Event()

    async def stall(db):
        await db.lock(locks.queues(["default"]))
        if mid_statement:
            # The server now waits for the arguments, and no timeout of its own applies.
            await db._connection.prepare("SELECT $1::int")
        locked.set()
        await thawed.wait()

    stalled = asyncio.create_task(frozen.write(stall))
    await locked.wait()
    assert len(await specimen.claim(other)) == 1
    thawed.set()
    [fault] = await asyncio.gather(stalled, return_exceptions=True)
    assert frozen.is_transient(fault)


async def test_someone_elses_lock_is_waited_out_and_never_broken(postgres_url, make_store):
    store = make_store(postgres_url)
    await store.verify()
    operator = await asyncpg.connect(postgres_url)
    await operator.execute("BEGIN; LOCK wakeline.jobs")

    async def impatient(db):
        await db.execute("SET LOCAL lock_timeout = '3200ms'; SELECT FROM wl.jobs")

    with pytest.raises(asyncpg.LockNotAvailableError) as fault:
        await store.write(impatient)
    assert store.is_transient(fault.value)
    await operator.execute("COMMIT")
    await operator.close()


async def test_a_database_that_is_not_utf8_is_refused(postgres_cluster, make_store):
    query(postgres_cluster.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="encoding is LATIN1, but Wakeline needs UTF8"):
        await make_store(f"{postgres_cluster.url}?dbname=latin").verify()
    query(postgres_cluster.url, "DROP DATABASE latin WITH (FORCE)")


async def test_of_several_hosts_only_a_writable_one_is_used(postgres_cluster, make_store):
    both = postgres_cluster.url.replace("@", f"@{postgres_cluster.address},")
    store = make_store(f"{both}?options=-cdefault_transaction_read_only%3Don")
    with pytest.raises(StoreError, match=r"read-only; .*the server is read-only") as fault:
        await store.verify()
    assert store.is_transient(fault.value)
