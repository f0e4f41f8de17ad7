"""What a write that carries a claim costs on PostgreSQL, and what it does when a lock is taken."""

import psycopg
import pytest

from harness.postgres import query
from wakeline_broker.contract import State
from wakeline_broker.core import machine
from wakeline_stores.conformance.flow_moves import after, resolve, states
from wakeline_stores.conformance.moves import NOW, labels_of, new, success, take, wanting


@pytest.fixture
def store(postgres_url, make_store):
    return make_store(postgres_url)


async def parent_succeeds(store, **child):
    await store.enqueue_graph([new("a"), after("b", "a", **child)], NOW)
    successes = [success(lease) for lease in await take(store)]
    return lambda: store.succeed_and_claim(successes, wanting(), (), machine.resolve, NOW)


async def test_a_write_with_all_that_it_carries_is_one_transaction(store, postgres_url):
    succeed = await parent_succeeds(store)
    _, child = await succeed()
    _, handed = await store.enqueue_and_claim([new("c")], wanting(), NOW)

    commits = "SELECT string_agg(reason, ' ' ORDER BY id) FROM wakeline.feed GROUP BY xmin::text"
    assert labels_of(child.leases + handed.leases) == ["b", "c"]
    assert {("succeeded released claimed",), ("enqueued claimed",)} <= {
        *query(postgres_url, commits)
    }


async def test_a_write_leaves_its_claim_out_rather_than_wait_for_the_queue(store, postgres_url):
    succeed = await parent_succeeds(store)
    with psycopg.connect(postgres_url) as other:
        other.execute("SELECT wakeline.take_locks(ARRAY['queue main'])")
        succeeded, claimed = await succeed()
        assert (succeeded.recorded, succeeded.parents, claimed) == ([True], True, None)
        assert await store.enqueue_and_claim([new("c")], wanting(), NOW) == ([None], None)

    assert await resolve(store) == 1


@pytest.mark.parametrize(
    "lock",
    [
        "wakeline.take_locks(ARRAY['queue other'])",
        "pg_advisory_xact_lock(hashtext('wakeline locks wakeline'), -1)",
    ],
)
async def test_a_success_leaves_its_children_for_later_rather_than_wait(store, postgres_url, lock):
    succeed = await parent_succeeds(store, queue="other")
    with psycopg.connect(postgres_url) as other:
        other.execute(f"SELECT {lock}")
        succeeded, _ = await succeed()

    assert succeeded.parents
    assert await states(store, "ab") == [State.SUCCEEDED, State.AWAITING_PARENT]
    assert await resolve(store) == 1
