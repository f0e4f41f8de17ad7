"""A test cannot cut the power, so these check that each engine is told to sync its commits."""

import contextlib

from harness.postgres import query
from wakeline import App

SPY = """CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO public.seen VALUES (TG_TABLE_NAME, current_setting('synchronous_commit'));
           RETURN NULL;
         END $$"""
TABLES = ("audit", "ended", "jobs")


async def test_sqlite_syncs_each_commit(sqlite_url, make_store):
    [(level,)] = await make_store(sqlite_url).write(lambda db: db.fetch("PRAGMA synchronous"))
    assert level == 2  # FULL


def test_postgresql_syncs_each_commit_although_the_database_says_not_to(
    postgres_url, start_quick_broker, connect, cleanup
):
    [(database,)] = query(postgres_url, "SELECT current_database()")
    query(postgres_url, f"ALTER DATABASE {database} SET synchronous_commit = off")
    client = connect(address := start_quick_broker(postgres_url, lease=60).address)
    query(postgres_url, "CREATE TABLE seen (name text, setting text)")
    query(postgres_url, SPY)
    for table in TABLES:
        trigger = f"AFTER INSERT ON wakeline.{table} FOR EACH ROW EXECUTE FUNCTION spy()"
        query(postgres_url, f"CREATE TRIGGER spy {trigger}")

    client.enqueue("work")
    worker = client.worker("work")
    worker.finish(*worker.claim())
    cleanup.enter_context(contextlib.closing(App(address))).admin.pause_queue("default")

    seen = query(postgres_url, "SELECT DISTINCT * FROM seen ORDER BY name")
    assert [tuple(row) for row in seen] == [(table, "on") for table in TABLES]
