import pytest

from wakeline.v1.types_pb2 import STATE_SUCCEEDED


@pytest.mark.drill
def test_a_killed_workers_long_job_runs_again_and_a_live_workers_runs_once(broker, connect, stage):
    client = connect(broker.address)
    twenty_leases = {"seconds": 20 * broker.lease}
    doomed = stage.worker("doomed", broker.address, "--concurrency", 1)
    orphan = client.enqueue("slow_at_first", twenty_leases)
    stage.wait_for_start(orphan)
    stage.worker("survivor", broker.address)
    healthy = client.enqueue("slow_at_first", twenty_leases)
    stage.wait_for_start(healthy)

    doomed.kill()

    client.wait_for(STATE_SUCCEEDED, orphan, healthy)
    assert stage.starts(healthy) == [("survivor", 1)]
    assert stage.starts(orphan) == [("doomed", 1), ("survivor", 2)]
    assert client.job(orphan).failures == 0
    assert [(each.job_id, each.reason) for each in client.feed()][-4:] == [
        (orphan, "expired"),
        (orphan, "claimed"),
        (orphan, "succeeded"),
        (healthy, "succeeded"),
    ]
