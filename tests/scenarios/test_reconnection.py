import re

import pytest

from harness import eventually
from wakeline.v1.types_pb2 import STATE_SUCCEEDED


def wait_until_it_says(worker, readiness):
    def says():
        return re.findall(r"worker \S+ is (ready|not ready)", worker.stderr)[-1:] == [readiness]

    eventually(says, f"the worker to say that it is {readiness}")


def test_a_worker_resumes_after_several_quick_restarts_and_is_not_ready_in_between(
    store_url, start_broker, connect, stage
):
    broker = start_broker(store_url, lease=10)
    client = connect(broker.address)
    worker = stage.worker("only", broker.address)
    held = client.enqueue("echo", {"value": 7, "gate": "outage"})
    stage.wait_for_start(held)

    for stop in (broker.kill, broker.terminate, broker.kill):
        wait_until_it_says(worker, "ready")
        stop()
        wait_until_it_says(worker, "not ready")
        broker.restart()
    broker.kill()
    stage.open_gate("outage")
    broker.start()

    client.wait_for(STATE_SUCCEEDED, held, client.enqueue("echo"))
    wait_until_it_says(worker, "ready")
    assert client.output(held) == b"7"
    assert stage.starts(held) == [("only", 1)]


@pytest.mark.drill
def test_a_worker_gives_up_a_silent_connection_and_is_not_ready_until_it_has_another(
    store_url, start_broker, start_proxy, connect, stage
):
    broker = start_broker(store_url, lease=3)
    client = connect(broker.address)
    proxy = start_proxy(broker.address)
    worker = stage.worker("only", proxy.address, app="observing")
    wait_until_it_says(worker, "ready")

    proxy.go_silent()
    job_id = client.enqueue("echo")
    wait_until_it_says(worker, "not ready")
    assert not stage.starts(job_id)
    proxy.recover()

    client.wait_for(STATE_SUCCEEDED, job_id)
    wait_until_it_says(worker, "ready")
    assert len(stage.starts(job_id)) == 1
    eventually(lambda: "SUCCEEDED" in stage.observed(job_id), "the observer to see the success")
