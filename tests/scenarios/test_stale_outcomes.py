import collections
import heapq
import random
import time

import pytest

from harness import eventually
from wakeline.v1 import worker_pb2
from wakeline.v1.types_pb2 import STATE_SUCCEEDED, Failure
from wakeline.v1.worker_pb2 import LEASE_STATUS_LOST, VERDICT_RECORDED, VERDICT_STALE, Outcome

DETAILS = {
    worker_pb2.OUTCOME_KIND_SUCCEEDED: {"output": b'"late"'},
    worker_pb2.OUTCOME_KIND_FAILED: {"failure": Failure(message="late")},
    worker_pb2.OUTCOME_KIND_SNOOZED: {"snooze_seconds": 1},
    worker_pb2.OUTCOME_KIND_OUTPUT_TOO_LARGE: {"output_size": 3 << 20},
    worker_pb2.OUTCOME_KIND_SUSPENDED: {"suspension": {"entries": [1]}},
}
KINDS = [kind for kind in worker_pb2.OutcomeKind.values() if kind]


def snapshot(client, job_ids):
    jobs = [(client.job(job_id), client.output(job_id)) for job_id in job_ids]
    return jobs, client.feed()


def test_every_kind_of_outcome_is_stale_once_another_worker_has_the_job(
    store_url, start_broker, connect, stage
):
    broker = start_broker(store_url, lease=2)
    client = connect(broker.address)
    job_ids = client.enqueue_many("end_as_told", [{} for _ in KINDS])
    late = client.worker("end_as_told")
    leases = late.claim(len(KINDS))
    outcomes = [
        Outcome(token=lease.token, kind=kind, **DETAILS.get(kind, {}))
        for lease, kind in zip(leases, KINDS, strict=True)
    ]

    def assert_that_the_late_worker_changes_nothing():
        before = snapshot(client, job_ids)
        assert list(late.heartbeat(*leases).statuses) == [LEASE_STATUS_LOST] * len(KINDS)
        assert list(late.report(*outcomes).verdicts) == [VERDICT_STALE] * len(KINDS)
        assert snapshot(client, job_ids) == before

    stage.worker("successor", broker.address)
    for job_id in job_ids:
        stage.wait_for_start(job_id)
    assert_that_the_late_worker_changes_nothing()

    stage.open_gate("attempt-2")
    client.wait_for(STATE_SUCCEEDED, *job_ids)
    assert_that_the_late_worker_changes_nothing()
    assert {client.output(job_id) for job_id in job_ids} == {b'"successor"'}


def test_a_thawed_worker_changes_nothing_and_goes_back_to_work(broker, connect, stage):
    client = connect(broker.address)
    endings = [{"ending": ending} for ending in ("return", "raise", "snooze", "abort")]
    job_ids = client.enqueue_many("end_as_told", endings)
    sleeper = stage.worker("sleeper", broker.address, "--concurrency", len(job_ids))
    for job_id in job_ids:
        stage.wait_for_start(job_id)
    sleeper.freeze()
    stage.open_gate("attempt-1")
    stage.open_gate("attempt-2")
    successor = stage.worker("successor", broker.address)
    client.wait_for(STATE_SUCCEEDED, *job_ids)
    assert successor.terminate() == 0
    jobs, feed = snapshot(client, job_ids)

    sleeper.thaw()
    # These all run at once only when the worker has let go of every stale lease.
    next_ids = client.enqueue_many("echo", [{"gate": "end"} for _ in job_ids])
    for job_id in next_ids:
        stage.wait_for_start(job_id)

    jobs_after, feed_after = snapshot(client, job_ids)
    assert jobs_after == jobs
    assert [each for each in feed_after if each.job_id in job_ids] == feed
    assert {output for _, output in jobs} == {b'"successor"'}


@pytest.mark.drill
def test_thousands_of_jobs_that_finish_as_their_leases_expire_have_one_winner_each(broker, connect):
    client = connect(broker.address)
    worker = client.worker("race")
    chance = random.Random(0)
    job_ids, pending = [], []
    attempts = {VERDICT_RECORDED: [], VERDICT_STALE: []}

    def play_one_round():
        both_sides_won = all(any(n == 1 for _, n in each) for each in attempts.values())
        if len(job_ids) < 2_000 or not both_sides_won:
            job_ids.extend(client.enqueue_many("race", [{}] * 50))
        for lease in worker.claim_now(1_000):
            # First attempts end on both sides of the expiry and of the sweep that follows it.
            lasts = chance.uniform(0.5, 1.5) * broker.lease if lease.attempt == 1 else 0
            due = time.monotonic() + lasts
            heapq.heappush(pending, (due, lease.job_id, lease.attempt, lease.token))
        ended, outcomes = [], []
        while pending and pending[0][0] <= time.monotonic():
            _, job_id, attempt, token = heapq.heappop(pending)
            ended.append((job_id, attempt))
            outcomes.append(Outcome(token=token, kind="OUTCOME_KIND_SUCCEEDED", output=b"1"))
        if outcomes:
            for attempt, verdict in zip(ended, worker.report(*outcomes).verdicts, strict=True):
                attempts[verdict].append(attempt)
        return len(attempts[VERDICT_RECORDED]) >= len(job_ids) and not pending

    eventually(play_one_round, "each side to win, and every job to succeed", interval=0.02)

    # A lease that is left to expire shows that a sweep has passed over all the others.
    bystander = client.enqueue("race")
    worker.claim()
    eventually(lambda: "expired" in client.reasons(bystander), "a later sweep")
    feed = [each for each in client.feed() if each.job_id != bystander]
    by_reason = collections.defaultdict(list)
    for each in feed:
        by_reason[each.reason].append((each.job_id, each.attempt))
    assert sorted(job_id for job_id, _ in attempts[VERDICT_RECORDED]) == sorted(job_ids)
    assert sorted(by_reason["succeeded"]) == sorted(attempts[VERDICT_RECORDED])
    assert sorted(by_reason["expired"]) == sorted(attempts[VERDICT_STALE])
    assert {each.job_id: each.state for each in feed} == dict.fromkeys(job_ids, STATE_SUCCEEDED)
