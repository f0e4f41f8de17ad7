"""Only a job that belongs to a graph needs the one lock on all dependencies to be requeued."""

import psycopg
import pytest

from wakeline_broker.contract import Origin, State
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import NOW, bury, get, new, requeue

TRACED = Origin(headers=(("traceparent", "00-1-2-01"),))
SCHEDULED = Origin(schedule_id="nightly", tick=NOW)


@pytest.mark.timeout(30)
@pytest.mark.parametrize("origin", [TRACED, SCHEDULED], ids=["traced", "scheduled"])
async def test_a_job_without_dependencies_is_requeued_while_their_lock_is_held(
    postgres_url, make_store, origin
):
    store = make_store(postgres_url)
    await store.enqueue([new("a", origin=origin)], NOW)
    await drain(store)
    await bury(store, "a")
    with psycopg.connect(postgres_url) as other:
        other.execute("SELECT pg_advisory_xact_lock(hashtext('wakeline locks wakeline'), -1)")
        await requeue(store, "a")
    assert (await get(store, "a")).state is State.SCHEDULED
