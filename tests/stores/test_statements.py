"""The SQL that a store logs is the SQL that it runs."""

import logging
import secrets
import sqlite3
from contextlib import closing

from harness.postgres import query
from wakeline_broker.core import flow
from wakeline_stores.conformance.moves import NOW, new


async def test_a_logged_statement_can_be_given_to_the_engine_as_it_is(
    store_url, make_store, caplog
):
    store = make_store(store_url, schema=f"s{secrets.token_hex(4)}")
    await store.enqueue([new("a", key="k")], NOW)
    with caplog.at_level(logging.DEBUG, "wakeline.sql"):
        assert await store.start_times(["job"], (), flow, NOW, NOW) == {"main": NOW}

    [statement] = [each for each in caplog.messages if "FROM first_due" in each]
    if store_url.startswith("sqlite"):
        with closing(sqlite3.connect(store.path)) as connection:
            assert connection.execute(f"EXPLAIN {statement}", dict.fromkeys("12")).fetchall()
    else:
        query(store_url, f"DO $do$ BEGIN EXECUTE $sql$PREPARE pasted AS {statement}$sql$; END $do$")
