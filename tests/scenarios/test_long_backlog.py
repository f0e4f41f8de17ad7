import signal

import pytest

from harness import eventually
from wakeline.v1.types_pb2 import STATE_SUCCEEDED

# The worker cannot tell the stores apart, so only one of them needs the longest run.
JOBS = {"sqlite": 100_000, "postgresql": 30_000}
MOST_NEW_REFERENCES = 25_000
SLOTS = 200
BATCH = 5_000


@pytest.mark.drill
def test_a_worker_holds_no_more_than_its_slots_through_a_long_backlog_and_an_outage(
    store_url, start_broker, connect, stage
):
    jobs = JOBS[store_url.partition(":")[0]]
    broker = start_broker(store_url, lease=30)
    client = connect(broker.address)
    worker = stage.worker("only", broker.address, "--concurrency", SLOTS, app="counting")

    def census():
        taken = len(stage.journal("census"))
        worker.send(signal.SIGUSR1)
        return eventually(lambda: stage.journal("census")[taken:], "a census")[0]

    def wait_for_successes(count):
        eventually(lambda: client.queue().succeeded == count, timeout=150, interval=0.5)

    warm_up = 2 * SLOTS
    client.wait_for(STATE_SUCCEEDED, *client.enqueue_many("count", [{}] * warm_up))
    at_first = census()

    # The gated jobs fill every slot half way, with the other half of the backlog behind them.
    for half in range(2):
        for _ in range(jobs // 2 // BATCH):
            client.enqueue_many("count", [{}] * BATCH)
        if half == 0:
            client.enqueue_many("count", [{"gate": "outage"}] * SLOTS)
    before_the_gate = warm_up + jobs // 2
    wait_for_successes(before_the_gate)
    eventually(lambda: client.queue().leased == SLOTS, "every slot to fill")
    eventually(lambda: census()["starts"] >= before_the_gate + SLOTS, interval=0.5)

    broker.kill()
    stage.open_gate("outage")
    during = census()
    broker.start()
    wait_for_successes(warm_up + jobs + SLOTS)
    at_last = census()

    assert during["starts"] == before_the_gate + SLOTS
    assert at_last["starts"] == warm_up + jobs + SLOTS
    # Keeping even one reference for each finished job would break these bounds.
    assert during["references"] - at_first["references"] < MOST_NEW_REFERENCES
    assert at_last["references"] - at_first["references"] < MOST_NEW_REFERENCES
