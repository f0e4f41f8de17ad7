"""Under `CREATE PUBLICATION … FOR ALL TABLES`, as change-data-capture tools make it."""

import msgspec
import psycopg
import pytest

from harness import postgres, specimen
from harness.postgres import query
from stores.test_formats import FORMATS, VERSIONS, psql
from wakeline.outbox import SqlOutbox

PUBLISH = "CREATE PUBLICATION everything FOR ALL TABLES"


async def test_every_table_has_a_replica_identity(postgres_url, make_store):
    query(postgres_url, PUBLISH)
    store = make_store(postgres_url)
    await store.migrate()
    await SqlOutbox(store).migrate()

    tables = query(postgres_url, "SELECT tablename FROM pg_publication_tables")
    assert {"jobs", "outbox"} < {name for (name,) in tables}
    for (name,) in tables:
        query(postgres_url, f"DELETE FROM wakeline.{name}")


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_published_store_migrates_and_carries_on(version, postgres_url, make_store):
    dump = FORMATS / str(version) / "postgres.sql"
    psql(postgres_url, dump.read_bytes())
    query(postgres_url, PUBLISH)
    expected = msgspec.json.decode(dump.with_suffix(".json").read_bytes(), type=specimen.Contents)

    store = make_store(postgres_url)
    assert await specimen.contents(store) == expected
    await specimen.check_carries_on(store, expected)
    await store.tidy(specimen.NOW)


@pytest.mark.drill
def test_a_job_goes_from_the_outbox_to_the_feed_while_changes_are_decoded(
    postgres_cluster, cleanup, start_quick_broker, connect
):
    cluster = postgres.Cluster(postgres_cluster.binaries, fsync="off", wal_level="logical")
    url = cleanup.enter_context(cluster).url
    query(url, PUBLISH)
    query(url, "SELECT pg_create_logical_replication_slot('capture', 'pgoutput')")
    client = connect(start_quick_broker(url, lease=30).address)

    with psycopg.connect(url) as application:
        application.execute("INSERT INTO wakeline.outbox (type, key) VALUES ('work', 'k')")
    worker = client.worker("work")
    worker.finish(*worker.claim())

    assert [each.reason for each in client.feed()] == ["enqueued", "claimed", "succeeded"]
    changes = """SELECT FROM pg_logical_slot_get_binary_changes(
        'capture', NULL, NULL, 'proto_version', '1', 'publication_names', 'everything')"""
    assert query(url, changes)
