"""Many results come in few calls, however they are asked for."""

import asyncio
import uuid
from collections import Counter

import pytest

from harness import PATIENCE, aeventually
from wakeline import JobCancelled, JobFailed, JobNotFound, Refused, ResultTimeout
from wakeline.client.jobs import read_ahead
from wakeline.v1.worker_pb2 import OUTCOME_KIND_ABORTED, OUTCOME_KIND_SUCCEEDED, Outcome
from wakeline_broker.operations import jobs, results


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()
    for owner, name in ((jobs, "wait_job"), (results, "watch_jobs")):

        def counted(*arguments, name=name, real=getattr(owner, name)):  # noqa: B008
            counts[name] += 1
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return counts


def finish(raw, outputs, name="add", kind=OUTCOME_KIND_SUCCEEDED):
    """Ends the next jobs of this name, one for each output."""
    worker = raw.worker(name)
    leases = worker.claim(len(outputs))
    worker.report(
        *(
            Outcome(token=lease.token, kind=kind, output=str(output).encode())
            for lease, output in zip(leases, outputs, strict=True)
        )
    )


async def test_finished_jobs_take_few_calls_however_they_are_asked_for(
    app, add, raw, calls, monkeypatch
):
    monkeypatch.setattr(read_ahead, "_FRESH_SECONDS", PATIENCE)
    numbers = list(range(1200))
    handles = app.enqueue_many(map(add.call, numbers))
    finish(raw, numbers)

    assert app.results(reversed(handles), timeout=0) == numbers[::-1]
    assert await app.aresults(handles[:2] * 3) == [0, 1] * 3
    assert app.results([]) == []
    assert calls == {"watch_jobs": 3}

    calls.clear()
    assert await asyncio.gather(*(handle.aresult() for handle in handles)) == numbers
    assert calls == {"watch_jobs": 5}

    calls.clear()
    assert [handle.result() for handle in handles] == numbers
    assert calls.total() < 15


def test_a_loop_is_given_no_stale_failure_and_no_output_that_was_fetched_long_ago(
    app, add, raw, monkeypatch
):
    handles = app.enqueue_many(map(add.call, range(4)))
    finish(raw, [0, 1, 2])
    handles[3].cancel()
    monkeypatch.setattr(read_ahead, "_FRESH_SECONDS", PATIENCE)
    assert [handle.result() for handle in handles[:3]] == [0, 1, 2]
    app.admin.requeue([handles[3].id])
    finish(raw, [3])
    assert handles[3].result() == 3

    monkeypatch.setattr(read_ahead, "_FRESH_SECONDS", 0)
    assert [handle.result() for handle in handles[:2]] == [0, 1]
    app.admin.delete([handles[2].id])
    with pytest.raises(JobNotFound):
        handles[2].result()


@pytest.mark.parametrize("together", [True, False])
async def test_jobs_that_end_meanwhile_take_no_call_each(app, add, raw, calls, together):
    handles = app.enqueue_many(map(add.call, range(200)))
    gathered = (handle.aresult(PATIENCE) for handle in handles)
    waiting = asyncio.ensure_future(
        app.aresults(handles, timeout=PATIENCE) if together else asyncio.gather(*gathered)
    )
    for first in range(0, 200, 50):
        await aeventually(lambda first=first: calls.total() > first // 50)
        await asyncio.to_thread(finish, raw, range(first, first + 50))

    assert await waiting == list(range(200))
    assert calls.total() < 15


def test_errors_are_raised_in_order_or_take_their_jobs_places(app, add, raw, calls):
    good, failed, cancelled, *late = app.enqueue_many(map(add.call, range(50)))
    finish(raw, [7])
    finish(raw, [""], kind=OUTCOME_KIND_ABORTED)
    cancelled.cancel()
    absent = app.handle(uuid.uuid4())

    with pytest.raises(JobCancelled):
        app.results([good, cancelled, failed, *late])
    with pytest.raises(ResultTimeout, match="still scheduled"):
        app.results([good, *late, failed], timeout=0.01)
    with pytest.raises(TypeError, match=r"got str; for an id, use app\.handle"):
        app.results([good.id])

    calls.clear()
    mixed = [*late, failed, absent, cancelled, good]
    kinds = [ResultTimeout] * len(late) + [JobFailed, JobNotFound, JobCancelled, int]
    assert list(map(type, app.results(mixed, timeout=0.05, return_exceptions=True))) == kinds
    assert calls.total() <= 4
    refused, output = app.results([app.handle("no id"), good], return_exceptions=True)
    assert (type(refused), output) == (Refused, 7)


async def test_outputs_that_fill_several_messages_all_come(app, raw, calls):
    outputs = [digit * 900_000 if digit < "6" else digit for digit in "0617283945"]
    handles = [app.enqueue("large") for _ in outputs]
    for output in outputs:
        finish(raw, [f'"{output}"'], "large")

    assert app.results(handles, timeout=0, return_exceptions=True) == outputs
    assert calls == {"watch_jobs": 3}
    assert await asyncio.gather(*(handle.aresult() for handle in handles)) == outputs


def test_a_duplicate_and_an_alias_id_give_the_result_of_the_job_that_stands(app, add, raw, calls):
    alias = str(uuid.uuid4())
    raw.enqueue("add", queue="sums", unique_key="once", alias_ids=[alias])
    duplicate = add.using(unique_key="once").enqueue(1)
    finish(raw, [2])

    assert app.results([duplicate, add.handle(alias)]) == [2, 2]
    assert calls == {"watch_jobs": 1}
