"""Data outlives the code and the server that wrote it."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from harness import postgres, specimen
from wakeline_stores.sqlite import MemoryStore

FORMATS = Path(__file__).parent / "formats"
VERSIONS = range(1, len(MemoryStore().schema_scripts()) + 1)


def columns(url, schema="wakeline"):
    """Every (table, column) of a schema."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            rows = connection.execute(
                """SELECT substr(t.name, length(?1) + 1), c.name
                   FROM sqlite_master t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name GLOB ?1 || '*'""",
                [f"{schema}_"],
            )
            return set(rows)
    query = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = $1"
    return set(map(tuple, postgres.query(url, query, schema)))


def psql(url, script):
    command = [postgres.find_binaries() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL)


async def test_both_engines_have_the_same_tables_and_columns(sqlite_url, postgres_url, make_store):
    await make_store(sqlite_url).migrate()
    await make_store(postgres_url).migrate()
    assert ("jobs", "payload") in columns(sqlite_url)
    assert columns(sqlite_url) == columns(postgres_url)


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_store_of_each_format_version_opens_whole(version, store_url, make_store):
    engine = "sqlite" if store_url.startswith("sqlite") else "postgres"
    dump = FORMATS / str(version) / f"{engine}.sql"
    if engine == "sqlite":
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump.read_text("utf-8"))
    else:
        psql(store_url, dump.read_bytes())
    expected = msgspec.json.decode(dump.with_suffix(".json").read_bytes(), type=specimen.Contents)

    fresh = make_store(store_url, schema="fresh")
    await fresh.migrate()
    await fresh.close()
    store = make_store(store_url)
    await store.verify()
    assert columns(store_url) == columns(store_url, "fresh"), "see scripts/freeze-format"
    assert await specimen.contents(store) == expected
    await specimen.check_carries_on(store, expected)


async def test_a_dump_restored_into_a_new_cluster_keeps_jobs_cursors_and_feed_order(
    postgres_url, make_store
):
    binaries = postgres.find_binaries()
    original = make_store(postgres_url)
    await specimen.populate(original)
    dump = subprocess.check_output([binaries / "pg_dump", "-O", "-n", "wakeline", postgres_url])
    before = await specimen.contents(original)

    with postgres.Cluster(binaries, fsync="off") as cluster:
        psql(cluster.url, dump)
        restored = make_store(cluster.url, auto_migrate=False)
        assert await specimen.contents(restored) == before
        await specimen.check_carries_on(restored, before)


@pytest.mark.parametrize("table", ["wakeline_leases", "a_table_that_was_dropped"])
async def test_an_applications_view_does_not_stop_a_migration_on_sqlite(
    table, sqlite_url, make_store
):
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection:
        connection.executescript((FORMATS / "1" / "sqlite.sql").read_text("utf-8"))
        connection.execute(f"CREATE VIEW running AS SELECT count(*) FROM {table}")
    await make_store(sqlite_url).migrate()
    assert ("leases", "stamp") in columns(sqlite_url)
