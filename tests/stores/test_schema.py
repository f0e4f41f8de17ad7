import asyncio
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import aiosqlite
import asyncpg
import pytest

from harness import BrokerProcess, aeventually, specimen
from harness.postgres import find_binaries, query
from harness.specimen import NOW, new_job
from wakeline_broker.contract import SchemaError, StoreError
from wakeline_stores import postgres, sqlite
from wakeline_stores.sql import locks


def engine(url):
    return sqlite if url.startswith("sqlite") else postgres


def shell(url):
    if url.startswith("sqlite"):
        return ["sqlite3", "-bail", url.removeprefix("sqlite:///")]
    return [find_binaries() / "psql", "-X", "-v", "ON_ERROR_STOP=1", url]


async def test_first_use_of_an_empty_store_gives_the_command_to_run(store_url, make_store):
    store = make_store(store_url, auto_migrate=False, schema="mine")
    with pytest.raises(SchemaError, match="wakeline schema migrate --store URL --schema mine"):
        await store.enqueue([new_job()], NOW)
    await engine(store_url).migrate(store_url, schema="mine")
    assert await store.enqueue([new_job()], NOW) == [None]


async def test_a_newer_schema_is_refused_with_both_versions(store_url, make_store):
    store = make_store(store_url)
    await store.write(lambda db: db.execute("INSERT INTO wl.schema_version VALUES (99)"))
    for action in (engine(store_url).verify, engine(store_url).migrate):
        with pytest.raises(SchemaError, match=r"version 99.*needs version 2; upgrade"):
            await action(store_url)


async def test_a_newer_schema_that_only_added_things_serves_this_code(store_url, make_store):
    await engine(store_url).migrate(store_url)
    running = make_store(store_url)
    await migrate_to_3(running, oldest=2)
    await engine(store_url).verify(store_url)
    await engine(store_url).migrate(store_url)
    assert await running.enqueue([new_job()], NOW) == [None]


async def test_a_schema_that_no_longer_serves_this_code_stops_it(postgres_url, make_store):
    running = make_store(postgres_url)
    await migrate_to_3(running, oldest=3)
    with pytest.raises(SchemaError, match=r"version 3.*needs version 2; upgrade"):
        await postgres.verify(postgres_url)
    for use in (lambda: running.enqueue([new_job()], NOW), lambda: specimen.claim(running)):
        with pytest.raises(Exception, match="no longer serves version 2; upgrade") as refusal:
            await use()
        assert not running.is_transient(refusal.value)


async def migrate_to_3(store, oldest):
    async def script(db):
        await db.execute(f"INSERT INTO wl.schema_compatibility VALUES (3, {oldest})")
        await db.execute("INSERT INTO wl.schema_version VALUES (3)")

    await store.write(script)


async def test_ten_migrations_at_once_all_succeed(store_url, make_store):
    async def migrate_and_work():
        await engine(store_url).migrate(store_url)
        if engine(store_url) is postgres:
            await make_store(store_url).enqueue([new_job()], NOW)

    await asyncio.gather(*(migrate_and_work() for _ in range(10)))
    heads = await make_store(store_url).read(lambda db: db.fetch("SELECT 1 FROM wl.feed_head"))
    assert len(heads) == 1


def test_ten_broker_processes_that_migrate_at_once_all_serve(postgres_url, processes, cleanup):
    waiting = """SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database
                 WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()"""

    async def start_together():
        gate = await asyncpg.connect(postgres_url)
        try:
            await gate.execute(
                "SELECT pg_advisory_lock(hashtextextended('wakeline migrate wakeline', 0))"
            )
            brokers = [
                cleanup.enter_context(closing(BrokerProcess(processes, postgres_url, lease=60)))
                for _ in range(10)
            ]
            seen = set()

            async def all_have_queued():
                seen.update(pid for (pid,) in await gate.fetch(waiting))
                return len(seen) >= 10

            await aeventually(all_have_queued)
            return brokers
        finally:
            await gate.close()

    for broker in asyncio.run(start_together()):
        broker.wait_until_ready()
    assert len(query(postgres_url, "SELECT 1 FROM wakeline.feed_head")) == 1


async def test_the_callers_pool_and_connection_are_left_open_and_as_they_were(postgres_url):
    async with asyncpg.create_pool(postgres_url, min_size=1, max_size=1) as pool:
        with pytest.raises(SchemaError):
            await postgres.verify(pool)
        await postgres.migrate(pool)
        async with pool.acquire() as connection:
            async with connection.transaction():
                await postgres.verify(connection)
                with pytest.raises(StoreError, match="not in a transaction"):
                    await postgres.migrate(connection, schema="other")
            await postgres.migrate(connection, schema="other")
            assert await connection.fetchval("SHOW lock_timeout") == "0"


async def test_the_callers_sqlite_connection_is_left_open_and_in_wal_mode(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        with pytest.raises(SchemaError):
            await sqlite.verify(connection)
        await sqlite.migrate(connection)
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    async with aiosqlite.connect(tmp_path / "app.db") as connection:
        await connection.execute("BEGIN")
        await sqlite.verify(connection)
        with pytest.raises(StoreError, match="not in a transaction"):
            await sqlite.migrate(connection, schema="other")
        assert connection.in_transaction


async def test_migrating_a_current_schema_writes_nothing_and_waits_for_no_one(
    postgres_url, sqlite_url, make_store
):
    await postgres.migrate(postgres_url)
    options = {"default_transaction_read_only": "on", "lock_timeout": "1ms"}
    busy = await asyncpg.connect(postgres_url)
    reader = await asyncpg.connect(postgres_url, server_settings=options)
    await busy.execute("BEGIN; LOCK wakeline.jobs, wakeline.feed, wakeline.waiting")
    await postgres.migrate(reader)
    await busy.close()
    await reader.close()

    await sqlite.migrate(sqlite_url)
    serving = make_store(sqlite_url)
    await serving.write(lambda _: sqlite.migrate(sqlite_url))


async def test_migrating_leaves_no_warning_in_the_servers_log(stoppable_postgres, postgres_cluster):
    earlier = len(postgres_cluster.log)
    await postgres.migrate(stoppable_postgres.url)
    assert "WARNING" not in postgres_cluster.log[earlier:]


async def test_a_blocked_migration_gives_way_and_tries_again(postgres_url):
    await postgres.migrate(postgres_url)
    busy = await asyncpg.connect(postgres_url)
    await busy.execute("DELETE FROM wakeline.schema_version")
    await busy.execute("BEGIN; SELECT FROM wakeline.feed")
    migrating = asyncio.create_task(postgres.migrate(postgres_url))
    waits = "SELECT FROM pg_locks WHERE NOT granted AND relation = 'wakeline.feed'::regclass"
    await aeventually(lambda: busy.fetch(waits))
    await asyncio.to_thread(query, postgres_url, "SELECT FROM wakeline.feed")
    assert not migrating.done()
    await busy.close()
    await migrating


def test_the_printed_sql_makes_a_working_store(store_url, processes, start_quick_broker, connect):
    place = ("--store", store_url, "--schema", "Mine")
    missing = processes.run("schema", "verify", *place)
    assert (missing.returncode, len(missing.stderr.splitlines())) == (1, 1)

    script = processes.run("schema", "sql", *place).stdout
    subprocess.run(shell(store_url), input=script * 2, text=True, check=True)

    client = connect(start_quick_broker(store_url, auto_migrate=False, schema="Mine").address)
    job_id = client.enqueue("work")
    assert client.worker("work").claim()[0].job_id == job_id


async def test_the_scripts_can_be_run_again_on_a_store_in_use(store_url, make_store):
    store = make_store(store_url)
    await specimen.populate(store)
    await specimen.claim(store, stamp=77)
    before = await specimen.contents(store)
    assert 77 in {job.stamp for job in before.jobs}
    script = "".join(store.schema_scripts())
    subprocess.run(shell(store_url), input=script, text=True, check=True)
    assert await specimen.contents(store) == before


async def test_the_manuals_backup_of_a_sqlite_file_in_use_can_be_restored(tmp_path, make_store):
    manual = (Path(__file__).parents[2] / "docs/guides/deployment.md").read_text()
    [command] = re.findall(r"^\| SQLite \| `(.*sqlite3.*?)`", manual, re.MULTILINE)
    assert subprocess.run(command, shell=True, cwd=tmp_path).returncode, "there is no store yet"
    await make_store(f"sqlite:///{tmp_path}/wakeline.db").enqueue([job := new_job()], NOW)
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)

    restored = make_store(f"sqlite:///{tmp_path}/backup.db", auto_migrate=False)
    assert [lease.job_id for lease in await specimen.claim(restored)] == [job.id]


async def test_the_migrate_command_makes_the_schema(sqlite_url, processes):
    assert processes.run("schema", "migrate", env={"WAKELINE_STORE": sqlite_url}).returncode == 0
    await sqlite.verify(sqlite_url)


@pytest.mark.parametrize(("url", "longest"), [("postgresql://", 63), ("memory://", 64)])
def test_a_bad_schema_name_is_refused_at_construction(url, longest, make_store):
    for name in ("", "1a", "a-b", 'a"b', "é", "a\n", "a" * (longest + 1)):
        with pytest.raises(StoreError) as refusal:
            make_store(url, schema=name)
        assert repr(name) in str(refusal.value)


@pytest.mark.parametrize("name", ["select", "Owl", "a" * 63])
async def test_any_plain_name_works(name, store_url, make_store):
    store = make_store(store_url, schema=name)
    await specimen.populate(store)
    await specimen.check_carries_on(store, await specimen.contents(store))


async def test_two_names_share_no_jobs_locks_or_hints(postgres_url, make_store):
    one, twin, other = (make_store(postgres_url, schema=name) for name in ("a", "a", "b"))
    await one.enqueue([new_job()], NOW)

    async def claim_in_other_while_locked(db):
        await db.lock(locks.queues(["default"]))
        return await specimen.claim(other)

    await other.verify()
    assert await one.write(claim_in_other_while_locked) == []

    twin_heard, other_heard = [], []
    channels = [
        await one.open_hints(lambda _: None),
        await twin.open_hints(twin_heard.append),
        await other.open_hints(other_heard.append),
    ]
    await aeventually(lambda: other_heard)
    await aeventually(lambda: channels[0].send(["q"]) or ["q"] in twin_heard)
    for channel in channels:
        await channel.close()
    assert other_heard == [None]


def test_an_old_sqlite_is_refused_before_anything_else(monkeypatch, make_store):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs 3\.35"):
        make_store("sqlite://nonsense", schema="not plain")
