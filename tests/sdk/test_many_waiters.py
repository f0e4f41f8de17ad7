"""Callers that wait long share their calls, and each still gets its own answer."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, aeventually, eventually
from wakeline import JobCancelled, ResultTimeout
from wakeline.client.jobs import shared_waits, waiting
from wakeline.client.workflows import waiting as workflow_waiting
from wakeline.transport import polling
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.operations import results, workflows
from wakeline_broker.shell.results import Results

CALLERS = 40


@pytest.fixture
def calls(monkeypatch):
    """Counts what the broker is asked. Every wait is a long one within moments."""
    monkeypatch.setattr(waiting, "_LONGEST_POLL", 0.05)
    monkeypatch.setattr(shared_waits, "_LONGEST_WATCH", 0.05)
    monkeypatch.setattr(polling, "_ANSWER_TIME", PATIENCE)
    monkeypatch.setattr(shared_waits, "_SETTLING", 0)
    monkeypatch.setattr(workflow_waiting, "_LONG_WAIT", 0)
    counts = Counter()
    for owner, name in ((Results, "wait"), (results, "watch_jobs"), (workflows, "get_workflow")):

        def counted(*arguments, name=name, real=getattr(owner, name), **options):  # noqa: B008
            counts[name] += 1
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)
    return counts


async def until_only_watches(calls):
    """Until the broker gets five watches in a row, and no wait for a single job."""
    last = Counter()

    def is_quiet():
        if calls["wait"] != last["wait"]:
            last.update(calls - last)
        return calls["watch_jobs"] >= last["watch_jobs"] + 5

    await aeventually(is_quiet)


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.drill
async def test_long_waits_share_calls_and_each_ends_in_its_own_way(app, raw, calls, blocking):
    handles = [app.enqueue(f"job-{n}") for n in range(CALLERS)]
    with ThreadPoolExecutor(CALLERS) as threads:

        def result(handle, timeout=PATIENCE):
            if blocking:
                return asyncio.wrap_future(threads.submit(handle.result, timeout))
            return asyncio.create_task(handle.aresult(timeout))

        waits = [result(handle) for handle in handles[1:]]
        await until_only_watches(calls)

        with pytest.raises(ResultTimeout, match="still scheduled"):
            await result(handles[0], 0.2)
        worker = raw.worker("job-20")
        worker.finish(*worker.claim(), output=b"7")
        assert await waits.pop(19) == 7
        await until_only_watches(calls)

        for handle in handles[1:20] + handles[21:]:
            await handle.acancel()
        endings = await asyncio.gather(*waits, return_exceptions=True)
        assert {type(ending) for ending in endings} == {JobCancelled}


@pytest.mark.drill
async def test_the_others_carry_on_when_the_caller_that_made_the_shared_call_leaves(app, calls):
    handles = [app.enqueue("job") for _ in range(CALLERS)]
    *others, last = [asyncio.create_task(handle.aresult()) for handle in handles]
    await until_only_watches(calls)

    for wait in others:
        wait.cancel()
    await handles[-1].acancel()

    async with asyncio.timeout(PATIENCE):
        with pytest.raises(JobCancelled):
            await last


async def test_callers_ask_for_themselves_when_a_shared_call_fails(app, calls, monkeypatch):
    async def refuse(*_):
        calls["refused"] += 1
        raise Refusal(Cause.STORE_UNAVAILABLE, "try again")

    monkeypatch.setattr(results, "watch_jobs", refuse)
    handles = [app.enqueue("job") for _ in range(CALLERS)]
    waits = asyncio.gather(*(h.aresult(PATIENCE) for h in handles), return_exceptions=True)
    await aeventually(lambda: calls["refused"])

    for handle in handles:
        await handle.acancel()

    assert {type(ending) for ending in await waits} == {JobCancelled}


@pytest.mark.parametrize("blocking", [False, True])
def test_a_long_wait_for_a_workflow_rests_on_a_step_instead_of_polling(
    app, add, raw, calls, blocking
):
    workflow = app.workflow("sums")
    workflow.add(add.call(1), label="only")
    handle = workflow.enqueue()
    with ThreadPoolExecutor() as threads:
        wait = handle.wait if blocking else lambda time: asyncio.run(handle.await_end(time))
        waited = threads.submit(wait, PATIENCE)
        eventually(lambda: calls["wait"] > 5)
        polls = calls["get_workflow"]
        worker = raw.worker("add")
        worker.finish(*worker.claim(), output=b"2")

        assert (polls, waited.result().state) == (1, "succeeded")
