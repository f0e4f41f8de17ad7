"""Purging the parents that were kept for a cancelled child."""

from itertools import pairwise

import psycopg
import pytest

from wakeline_broker.contract import State
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.maintenance.retention import Retention
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.flow_moves import after, chain
from wakeline_stores.conformance.moves import NOW, cancel, new


@pytest.fixture
async def store(store_url):
    store = open_store(store_url, auto_migrate=True)
    yield store
    await store.close()


async def test_a_long_cancelled_chain_is_purged_without_a_rest(store):
    labels = [f"link {n}" for n in range(30)]
    await store.enqueue_graph([new(labels[0]), *(after(b, a) for a, b in pairwise(labels))], NOW)
    for label in labels:
        await cancel(store, label)
    purge = Broker(store, retention=Retention(cancelled=0)).purge

    while await purge.purge():
        pass

    assert sum(count.jobs for count in await store.counts()) == 0


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("table", ["ended", "workflows"])
async def test_a_purge_that_holds_a_child_never_waits_for_its_parent(store, store_url, table):
    """A requeue and the purge of a workflow lock the parent first, so waiting would deadlock."""
    await (chain(store, "a") if table == "workflows" else store.enqueue_graph([new("a")], NOW))
    await store.enqueue_graph([after("z", "a")], NOW)
    for label in "az":
        await cancel(store, label)

    with psycopg.connect(store_url) as other:
        first = "seq" if table == "ended" else "id"
        other.execute(f"SELECT FROM wakeline.{table} ORDER BY {first} LIMIT 1 FOR UPDATE")
        assert await store.purge(State.CANCELLED, NOW + 10, 9) == 1
