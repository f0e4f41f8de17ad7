import asyncio
import concurrent.futures
import uuid

import pytest

from harness import PATIENCE, aeventually, eventually
from wakeline import JobCancelled, JobFailed, JobNotFound, ResultTimeout
from wakeline_broker.shell.maintenance.retention import Retention


@pytest.mark.parametrize("history", ["off", "transitions", "failure_detail"])
@pytest.mark.drill
def test_a_wait_ends_with_the_result_or_a_specific_error_before_and_after_a_restart(
    history, store_url, start_broker, stage, make_app
):
    broker = start_broker(store_url, lease=10, history=history)
    app = make_app(broker.address, patience=PATIENCE)
    stage.open_gate("attempt-1")
    stage.worker("only", broker.address)
    succeeded = app.enqueue("echo", {"value": 7})
    failed = app.enqueue("end_as_told", {"ending": "abort"})
    waiting = app.enqueue("echo", delay=3600)
    cancelled = app.enqueue("echo", delay=3600)
    cancelled.cancel()

    def assert_each_ending():
        assert succeeded.result(PATIENCE) == 7
        with pytest.raises(JobFailed, match="late"):
            failed.result(PATIENCE)
        with pytest.raises(JobCancelled):
            cancelled.result(PATIENCE)
        with pytest.raises(JobNotFound):
            app.handle(str(uuid.uuid4())).result(PATIENCE)
        with pytest.raises(ResultTimeout):
            waiting.result(0.1)

    assert_each_ending()
    broker.restart()
    assert_each_ending()


def test_a_wait_for_a_purged_job_says_that_it_is_not_found(
    store_url, start_quick_broker, connect, make_app
):
    retention = Retention(succeeded=0)
    broker = start_quick_broker(store_url, lease=60, poll_interval=0.05, retention=retention)
    app = make_app(broker.address)
    handle = app.enqueue("brief")
    worker = connect(broker.address).worker("brief")
    worker.finish(*worker.claim(), output=b"7")
    eventually(lambda: not list(app.admin.jobs()), "the purge")

    with pytest.raises(JobNotFound):
        handle.result(PATIENCE)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
@pytest.mark.drill
async def test_waits_in_progress_outlast_a_restart(
    stop, store_url, start_broker, start_proxy, stage, make_app, cleanup
):
    broker = start_broker(store_url, lease=10)
    proxy = start_proxy(broker.address)
    app = make_app(proxy.address)
    threads = cleanup.enter_context(concurrent.futures.ThreadPoolExecutor())
    stage.worker("only", broker.address)
    running = app.enqueue("echo", {"value": 7, "gate": "end"})
    doomed = app.enqueue("echo", delay=3600)
    stage.wait_for_start(running.id)

    proxy.requests.clear()
    waits = []
    for handle in (running, doomed):
        waits.append(asyncio.create_task(handle.aresult(PATIENCE)))
        waits.append(asyncio.wrap_future(threads.submit(handle.result, PATIENCE)))
    await aeventually(
        lambda: all(proxy.requests.count(handle.id.encode()) >= 2 for handle in (running, doomed)),
        "all four waits to be sent",
    )
    await asyncio.to_thread(getattr(broker, stop))
    await asyncio.to_thread(broker.restart)
    assert not any(wait.done() for wait in waits)
    stage.open_gate("end")
    await doomed.acancel()

    results = await asyncio.gather(*waits, return_exceptions=True)
    assert results[:2] == [7, 7]
    assert [type(result) for result in results[2:]] == [JobCancelled, JobCancelled]
