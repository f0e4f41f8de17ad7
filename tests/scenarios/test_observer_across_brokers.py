from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually
from wakeline.v1 import admin_pb2, worker_pb2

JOBS = 100_000
BATCH = 2_000


@pytest.mark.drill
def test_a_slow_observer_that_is_killed_midway_sees_every_transition_of_two_brokers(
    postgres_url, start_broker, connect, stage, tmp_path
):
    brokers = [start_broker(postgres_url, lease=60) for _ in range(2)]
    clients = [connect(broker.address) for broker in brokers]
    doomed = stage.worker("doomed", brokers[0].address, app="slow_observer")
    eventually(clients[0].observer_ids, "the observer to register")

    def work(client):
        worker = client.worker("job")
        for _ in range(JOBS // BATCH // 2):
            client.enqueue_many("job", [{}] * BATCH)
            kind = worker_pb2.OUTCOME_KIND_SUCCEEDED
            worker.report(
                *(worker_pb2.Outcome(token=each.token, kind=kind) for each in worker.claim(BATCH))
            )

    def seen(name):
        return [int(line) for line in (tmp_path / f"{name}.positions").read_text().split()]

    with ThreadPoolExecutor() as threads:
        working = [threads.submit(work, client) for client in clients]
        eventually(lambda: stage.journal("stalls"), "the observer to stall", timeout=120)
        doomed.kill()
        stage.open_gate("halfway")
        stage.worker("heir", brokers[1].address, app="slow_observer")
        for each in working:
            each.result()

    assert clients[0].queue().succeeded == JOBS
    listing = admin_pb2.ListObserversRequest()
    eventually(lambda: not clients[0].admin.ListObservers(listing).observers[0].lag, timeout=120)
    doomed, heir = seen("doomed"), seen("heir")
    assert len({*doomed, *heir}) == 3 * JOBS
    assert doomed == sorted(set(doomed))
    assert doomed[0] < heir[0] <= doomed[-1]
    assert heir == sorted(set(heir))
