import asyncio
import math
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from wakeline import App, ArgumentMismatch, Refused, Retry, State
from wakeline.client.enqueueing.enqueue import Batch
from wakeline.client.enqueueing.ids import new_ids
from wakeline.v1 import worker_pb2


def test_ids_are_distinct_uuids_of_version_7():
    ids = [*islice(new_ids(), 3000), *islice(new_ids(), 3000)]
    assert len(set(ids)) == len(ids)
    assert {(uuid.UUID(each).version, str(uuid.UUID(each)) == each) for each in ids} == {(7, True)}


def test_a_job_goes_to_its_declared_queue_with_its_arguments(add):
    handle = add.enqueue(2, b=3)
    status = handle.status()
    assert (status.name, status.queue, status.state) == ("add", "sums", State.SCHEDULED)
    assert (status.waiting_for, handle.payload()) == ("no_worker", {"a": 2, "b": 3})


def test_options_chain_and_leave_the_original_alone(add):
    at = datetime(2100, 1, 1, tzinfo=UTC)
    urgent = add.using(priority=5, delay=60, queue="q").using(key="acme", tags=["x"], at=at)
    status = urgent.enqueue(1).status()
    assert (status.priority, status.queue, status.key) == (5, "q", "acme")
    assert (status.tags, status.due_at) == (("x",), at)
    assert urgent.using(queue=None).enqueue(1).status().queue == "sums"
    assert add.enqueue(1).status().priority == 0


def test_a_retry_policy_and_a_timeout_reach_the_broker(add, raw):
    handle = add.using(retry=Retry(attempts=1), timeout=timedelta(minutes=2)).enqueue(1)
    worker = raw.worker("add")
    [lease] = worker.claim()
    worker.finish(lease, worker_pb2.OUTCOME_KIND_FAILED)
    assert (lease.timeout_seconds, handle.status().state) == (120, State.DEAD_LETTERED)


@pytest.mark.parametrize(
    "options",
    [
        {"at": datetime(2100, 1, 1)},  # noqa: DTZ001
        {"at": datetime(2100, 1, 1, tzinfo=UTC), "delay": 1},
        {"delay": math.nan},
        {"delay": timedelta(seconds=-1)},
        {"priority": 1001},
        {"key": "\ud800"},
        {"queue": ""},
        {"tags": "urgent"},
        {"tags": map(str, range(33))},
    ],
)
def test_a_bad_option_is_refused_by_name_before_anything_is_sent(options):
    with pytest.raises(Refused) as refusal:
        App().call("add", **options)
    assert refusal.value.field == next(iter(options))


def test_an_idempotency_key_makes_one_job_for_each_name(app, add):
    first, second = (add.using(idempotency_key="k").enqueue(n) for n in (1, 2))
    assert (second.id, first.duplicate, second.duplicate) == (first.id, False, True)
    assert second.payload() == {"a": 1}
    assert not app.enqueue("other", idempotency_key="k").duplicate


def test_enqueueing_by_name_uses_the_declaration_if_there_is_one(app, add):
    assert app.enqueue("add", {"a": 1}).status().queue == "sums"
    assert app.enqueue("resize", {"path": "cat.png"}).status().queue == "default"
    with pytest.raises(ArgumentMismatch, match="Expected `int`"):
        app.enqueue("add", {"a": "1"})
    with pytest.raises(ArgumentMismatch, match="nan"):
        app.enqueue("resize", {"scale": math.nan})


def test_a_payload_may_fill_its_limit_and_no_more(app):
    limit = 2 * 1024 * 1024
    text = "x" * (limit - len('{"t":""}'))
    assert app.enqueue("big", {"t": text}).payload() == {"t": text}
    with pytest.raises(Refused) as refusal:
        app.enqueue("big", {"t": text + "x"})
    error = refusal.value
    assert (error.field, error.size, error.limit) == ("payload", limit + 1, limit)


async def test_concurrent_enqueues_share_a_request(app, add, monkeypatch):
    sizes = []
    settle = Batch.settle
    monkeypatch.setattr(
        Batch,
        "settle",
        lambda batch, answer: sizes.append(len(batch.handles)) or settle(batch, answer),
    )
    handles = await asyncio.gather(*(add.aenqueue(n) for n in range(4000)))
    assert sizes == [4000]
    assert await handles[1234].apayload() == {"a": 1234}


async def test_merged_calls_are_split_by_size(app):
    large = {"t": "x" * 1_500_000}
    handles = await asyncio.gather(*(app.aenqueue("big", large) for _ in range(4)))
    assert {job.id async for job in app.admin.jobs()} == {handle.id for handle in handles}


async def test_a_refused_or_cancelled_call_does_not_fail_its_neighbours(app, add):
    bad = add.using()
    bad._template.fields["priority"] = 5000  # Only the broker will notice.
    tasks = [asyncio.create_task(job.aenqueue(1)) for job in (add, bad, add)]
    await asyncio.sleep(0)
    tasks[0].cancel()
    cancelled, refused, good = await asyncio.gather(*tasks, return_exceptions=True)
    assert isinstance(cancelled, asyncio.CancelledError)
    assert refused.field == "priority"
    assert [job.id async for job in app.admin.jobs()] == [good.id]


def test_one_app_serves_many_threads_and_event_loops(app, add):
    def enqueue(n):
        return asyncio.run(add.aenqueue(n)) if n % 2 else add.enqueue(n)

    with ThreadPoolExecutor(8) as threads:
        handles = list(threads.map(enqueue, range(64)))
    assert [handle.payload()["a"] for handle in handles] == list(range(64))


FORKING = """
import asyncio, os
from wakeline import App

app = App()

def enqueue_both_ways():
    app.enqueue("job")
    asyncio.run(app.aenqueue("job"))

enqueue_both_ways()
for _ in range(3):
    if os.fork() == 0:
        enqueue_both_ways()
        raise SystemExit
assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
enqueue_both_ways()
"""


def test_forked_children_and_their_parent_can_all_enqueue(app, processes):
    assert processes.python("-c", FORKING, url=app.url).wait() == 0
    assert len(list(app.admin.jobs())) == 10
