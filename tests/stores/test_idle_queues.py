"""A queue with nothing to start gets no claim, whoever looks for work."""

import asyncio
import time
from collections import Counter

import pytest

from harness import aeventually, idle_queues
from harness.backlogs import jobs
from wakeline_broker.contract import Declaration
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.claiming.claim_loop import ClaimLoop
from wakeline_broker.shell.claiming.leasing import WorkerKind
from wakeline_broker.shell.runtime import Timing
from wakeline_stores.conformance.moves import RETRY

ANY_QUEUE = WorkerKind((Declaration("job", RETRY),), ())


@pytest.fixture
async def broker(store_url, make_store):
    broker = Broker(make_store(store_url), Timing(lease=60, poll_interval=0.01))
    await broker.start()
    yield broker
    await broker.close()


async def test_polls_and_immediate_claims_pass_over_queues_with_nothing_to_start(
    broker, monkeypatch
):
    store, claims, polls = broker.runtime.store, Counter(), Counter()
    for kind, fill in idle_queues.IDLE.items():
        await fill(store, [f"{kind} {n}" for n in range(2)], time.time())
    claim, poll = store.claim, ClaimLoop._poll
    monkeypatch.setattr(store, "claim", lambda c, now: claims.update([c.queue]) or claim(c, now))
    monkeypatch.setattr(
        ClaimLoop, "_poll", lambda claim_loop: polls.update([claim_loop]) or poll(claim_loop)
    )
    listed = ANY_QUEUE._replace(queues=("paused 0", "rate 1", "main"))

    with broker.claims.waiting("a", ANY_QUEUE) as one, broker.claims.waiting("b", listed) as other:
        one.grant(1)
        other.grant(1)
        await aeventually(lambda: len(polls) == 2 and min(polls.values()) > 12)
        leases, next_due = await broker.claims.immediate("c", ANY_QUEUE, 1)
        assert (leases, claims) == ([], {})
        assert next_due == pytest.approx(idle_queues.DAY, rel=0.01)

        await store.enqueue(jobs(2, due_at=time.time()), time.time())  # Without a hint.
        assert list(map(len, await asyncio.gather(one.leases(), other.leases()))) == [1, 1]
        assert claims.keys() == {"main"}
