import collections

import pytest

from harness import eventually
from wakeline.v1.types_pb2 import State

JOBS = 10_000
SLOTS = ("--concurrency", 100)


@pytest.mark.drill
def test_ten_thousand_jobs_succeed_and_are_observed_though_a_worker_and_the_broker_are_killed(
    store_url, start_broker, connect, stage
):
    broker = start_broker(store_url, lease=3)
    client = connect(broker.address)
    doomed = stage.worker("doomed", broker.address, *SLOTS, app="observing")
    eventually(client.observer_ids, "the observer to register")

    # Each gate holds up a few jobs, so that each kill finds leases held and work left to do.
    gates = dict.fromkeys(range(2_000, 2_005), "worker-killed")
    gates |= dict.fromkeys(range(5_000, 5_005), "broker-killed")
    job_ids = client.enqueue_many(
        "echo", [{"value": value, "gate": gates.get(value, "")} for value in range(JOBS)]
    )
    stage.wait_for_start(job_ids[2_004])
    doomed.kill()
    stage.open_gate("worker-killed")
    for name in ("second", "third"):
        stage.worker(name, broker.address, *SLOTS, app="observing")
    stage.wait_for_start(job_ids[5_004])
    broker.kill()
    stage.open_gate("broker-killed")
    broker.start()

    eventually(lambda: client.queue().succeeded == JOBS, "every job to succeed", interval=0.25)
    feed = [(t.position, t.job_id, State.Name(t.state), t.attempt) for t in client.feed()]
    positions = [position for position, *_ in feed]
    assert positions == sorted(set(positions))
    lives = collections.defaultdict(list)
    for _, job_id, state, attempt in feed:
        lives[job_id].append((state, attempt))
    assert lives.keys() == set(job_ids)
    for life in lives.values():
        assert life == life_with(attempts=life[-1][1])
    assert lives[job_ids[2_004]][-1][1] > 1, "the killed worker's job did not run again"
    for value in (*gates, *range(0, JOBS, 100)):
        assert client.output(job_ids[value]) == b"%d" % value

    def first_sightings():
        sightings = dict.fromkeys(
            (each["position"], each["job_id"], f"STATE_{each['state']}", each["attempt"])
            for each in stage.journal("transitions")
        )
        return list(sightings)[: len(feed)] if feed[-1] in sightings else None

    assert eventually(first_sightings, "the observer to catch up", interval=0.5) == feed


def life_with(attempts):
    life = []
    for attempt in range(attempts):
        life += [("STATE_SCHEDULED", attempt), ("STATE_LEASED", attempt + 1)]
    return [*life, ("STATE_SUCCEEDED", attempts)]
