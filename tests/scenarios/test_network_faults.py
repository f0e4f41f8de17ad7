import time
import uuid

import pytest

from harness import eventually
from wakeline.v1.types_pb2 import STATE_SUCCEEDED

# Real proxies allow 15 s or more.
IDLE_LIMIT = 8


@pytest.mark.drill
def test_workers_and_observers_outlast_a_proxy_that_closes_silent_streams(
    store_url, start_broker, start_proxy, connect, stage
):
    # Neither heartbeats nor polling can stand in for a live stream.
    broker = start_broker(store_url, lease=300, poll_interval=300)
    client = connect(broker.address)
    proxy = start_proxy(broker.address, idle_limit=IDLE_LIMIT)
    stage.worker("only", proxy.address, app="observing")
    stage.wait_for_start(client.enqueue("echo"))

    time.sleep(2 * IDLE_LIMIT)  # The silence is what is being tested.
    job_id = client.enqueue("echo")

    eventually(lambda: "SUCCEEDED" in stage.observed(job_id), "the observer to see the success")
    assert stage.observed(job_id) == ["SCHEDULED", "LEASED", "SUCCEEDED"]
    assert proxy.idle_closures == 0


@pytest.mark.drill
def test_a_job_whose_claim_response_is_lost_returns_while_its_worker_stays_healthy(
    store_url, start_broker, start_proxy, connect, stage
):
    broker = start_broker(store_url, lease=3)
    client = connect(broker.address)
    proxy = start_proxy(broker.address)
    stage.worker("only", proxy.address)
    held = client.enqueue("echo", {"gate": "end"})
    stage.wait_for_start(held)

    lost = str(uuid.uuid4())
    proxy.drop_response(containing=lost.encode())
    client.enqueue("echo", id=lost)

    client.wait_for(STATE_SUCCEEDED, lost)
    assert proxy.dropped_responses == 1
    assert client.reasons(lost) == ["enqueued", "claimed", "expired", "claimed", "succeeded"]
    assert stage.starts(lost) == [("only", 2)]
    stage.open_gate("end")
    client.wait_for(STATE_SUCCEEDED, held)
    assert stage.starts(held) == [("only", 1)]
