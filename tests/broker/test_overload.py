"""Callers that send more than the store takes."""

import json
import uuid

import grpc
import pytest
from grpc_status import rpc_status

from harness import PATIENCE, Stream, eventually
from harness.stalls import Stall
from wakeline.v1 import job_pb2, types_pb2, worker_pb2, workflow_pb2, workflow_pb2_grpc
from wakeline_broker.shell.writing import intake
from wakeline_stores.postgres.session import PostgresSession
from wakeline_stores.sqlite.session import SqliteSession

MIB = 1024 * 1024
LARGE = bytes(2 * MIB)


@pytest.fixture
def broker(start_quick_broker, monkeypatch):
    """Each line for large requests serves two of 2 MiB, and keeps three more."""
    monkeypatch.setattr(intake, "_KEEPS", (8 * MIB, 8 * MIB, 7 * MIB))
    return start_quick_broker(lease=600)


@pytest.fixture
def client(broker, connect):
    return connect(broker.address)


def job(payload=LARGE, **fields):
    return job_pb2.NewJob(id=str(uuid.uuid4()), name="work", payload=payload, **fields)


def enqueue(client, timeout=PATIENCE, **fields):
    return client.jobs.Enqueue.future(job_pb2.EnqueueRequest(jobs=[job(**fields)]), timeout)


def enqueue_on_a_stream(client):
    request = job_pb2.EnqueueStreamRequest(batch={"jobs": [job()]})
    return client.jobs.EnqueueStream(iter([request]), PATIENCE)


def enqueue_a_workflow(client):
    request = workflow_pb2.EnqueueWorkflowRequest(id=str(uuid.uuid4()), name="w", steps=[job()])
    parts = [request, workflow_pb2.EnqueueWorkflowRequest(steps=[job(b"")], complete=True)]
    stub = workflow_pb2_grpc.WorkflowServiceStub(client.channel)
    return stub.EnqueueWorkflow.future(iter(parts), PATIENCE)


def report(client):
    outcome = {"token": "1.1", "kind": worker_pb2.OUTCOME_KIND_SUCCEEDED, "output": LARGE}
    request = worker_pb2.ReportRequest(worker_id=str(uuid.uuid4()), outcomes=[outcome])
    return client.workers.Report(iter([request]), PATIENCE)


def save_a_checkpoint(client):
    beat = {"token": "1.1", "checkpoint": LARGE}
    request = worker_pb2.HeartbeatRequest(worker_id=str(uuid.uuid4()), beats=[beat])
    return client.workers.Heartbeat(iter([request]), PATIENCE)


def is_overload(call):
    """UNAVAILABLE, since every client tries again after that, and quotes it if it has a reason."""
    status = rpc_status.from_call(call) if call.code() is grpc.StatusCode.UNAVAILABLE else None
    return bool(status) and b"OVERLOADED" in status.details[0].value


@pytest.mark.parametrize(
    ("send", "write"),
    [
        (enqueue, "enqueue"),
        (enqueue_on_a_stream, "enqueue"),
        (enqueue_a_workflow, "enqueue_graph"),
        (report, "succeed_many"),
        (save_a_checkpoint, "renew"),
    ],
)
def test_what_the_store_has_no_time_for_is_turned_away(broker, client, monkeypatch, send, write):
    monkeypatch.setattr(intake, "_LONGEST_WAIT", 0.1)
    with Stall(broker, write):
        calls = [send(client) for _ in range(10)]
        eventually(lambda: sum(call.done() for call in calls) == 8, timeout=20)
        assert all(is_overload(call) for call in calls if call.done())


@pytest.mark.drill
def test_a_caller_hears_of_the_overload_before_its_deadline(broker, client):
    with Stall(broker, "enqueue") as stall:
        served = [enqueue(client) for _ in range(2)]
        eventually(lambda: stall.calls and held(broker) > 4 * MIB)
        assert is_overload(enqueue(client, timeout=4))
    assert [call.code() for call in served] == [grpc.StatusCode.OK] * 2


def held(broker, request_kind=intake.RequestKind.JOBS):
    return broker.server.broker.runtime.intake.held(request_kind)


def test_only_so_many_bytes_wait_and_those_whose_callers_leave_are_dropped(broker, client):
    with Stall(broker, "enqueue") as stall:
        calls = [enqueue(client) for _ in range(20)]
        eventually(lambda: stall.calls and held(broker) > 10 * MIB)
        client.enqueue_many("nothing", [])  # It is read after all of them.
        assert held(broker) < 11 * MIB
        for call in calls:
            call.cancel()
        eventually(lambda: held(broker) == 0)
    assert enqueue(client).code() is grpc.StatusCode.OK
    assert client.queue().scheduled == 2  # The last one, and the one whose write had begun.


def test_a_small_enqueue_passes_large_ones(broker, client):
    with Stall(broker, "enqueue", lambda jobs, _: jobs[0].payload == LARGE) as stall:
        calls = [enqueue(client) for _ in range(10)]
        eventually(lambda: stall.calls)
        assert enqueue(client, timeout=20, payload=b"{}").code() is grpc.StatusCode.OK
        assert not any(call.done() for call in calls)


def test_no_write_outgrows_the_largest_payload(broker, client):
    with Stall(broker, "enqueue") as stall:
        calls = [enqueue(client, payload=bytes(600_000)) for _ in range(12)]
        eventually(lambda: held(broker) > 12 * 600_000)
    assert [call.code() for call in calls] == [grpc.StatusCode.OK] * 12
    assert max(len(jobs) for jobs, _ in stall.calls) == 3


def test_senders_that_never_finish_keep_nobody_out(client):
    streams = [Stream(client.jobs.EnqueueStream) for _ in range(40)]
    for stream in streams:
        stream.call.initial_metadata()
    assert enqueue(client).code() is grpc.StatusCode.OK


def test_a_lease_is_renewed_while_its_checkpoint_waits(broker, client):
    client.enqueue("work")
    worker = client.worker("work")
    [lease] = worker.claim()
    request = worker_pb2.HeartbeatRequest(worker_id=worker.id)
    request.beats.add(token=lease.token, checkpoint=json.dumps("x" * 500_000).encode())

    with Stall(broker, "renew") as stall, Stream(client.workers.Heartbeat) as stream:
        others = [save_a_checkpoint(client) for _ in range(2)]
        eventually(lambda: held(broker, intake.RequestKind.HEARTBEATS) > 4 * MIB)
        stream.send(request)
        eventually(lambda: held(broker, intake.RequestKind.HEARTBEATS) > 4 * MIB + 500_000)
        stall.end()
        assert all(map(list, others))
        assert list(stream.receive(lambda response: response.statuses).statuses) == [
            worker_pb2.LEASE_STATUS_RENEWED
        ]
    mine = [b for beats, *_ in stall.calls for b in beats if b.worker_id == worker.id]
    assert [bool(beat.checkpoint) for beat in mine] == [False, True]


@pytest.mark.drill
def test_a_lease_outlasts_a_wait_of_its_checkpoint_that_is_longer_than_a_lease(
    start_quick_broker, connect, monkeypatch
):
    monkeypatch.setattr(intake, "_SERVES", (MIB, MIB, 0))
    monkeypatch.setattr(intake, "_LONGEST_WAIT", 5)
    client = connect(start_quick_broker(lease=2).address)
    job_id = client.enqueue("work")
    worker = client.worker("work")
    [lease] = worker.claim()
    beat = {"token": lease.token, "checkpoint": LARGE}
    request = worker_pb2.HeartbeatRequest(worker_id=worker.id, beats=[beat])

    with pytest.raises(grpc.RpcError, match="overloaded"):
        list(client.workers.Heartbeat(iter([request]), PATIENCE))
    assert client.job(job_id).state == types_pb2.STATE_LEASED
    eventually(lambda: client.job(job_id).state == types_pb2.STATE_SCHEDULED)


def test_readers_of_outputs_leave_the_store_connections_for_others(broker, client):
    job_id = client.enqueue("work")
    worker = client.worker("work")
    worker.finish(*worker.claim(), output=b"1")
    with Stall(broker, "content") as stall:
        request = job_pb2.WaitJobRequest(id=job_id)
        calls = [client.jobs.WaitJob.future(request, PATIENCE) for _ in range(20)]
        eventually(lambda: len(stall.calls) >= 3)
        client.enqueue("work")
        assert len(stall.calls) == 3
    assert [call.result().output.data for call in calls] == [b"1"] * 20


def test_a_large_workflow_goes_to_the_store_in_small_statements(
    store_url, start_quick_broker, connect, monkeypatch
):
    broker = start_quick_broker(store_url)
    session = SqliteSession if store_url.startswith("sqlite") else PostgresSession
    insert, sizes = session.insert_jobs, []

    def measured(db, jobs, *others):
        sizes.append(len(jobs))
        return insert(db, jobs, *others)

    monkeypatch.setattr(session, "insert_jobs", measured)
    part = workflow_pb2.EnqueueWorkflowRequest
    parts = [part(id=str(uuid.uuid4()), name="w", steps=[job()]) for _ in range(4)]
    client = connect(broker.address)
    stub = workflow_pb2_grpc.WorkflowServiceStub(client.channel)
    stub.EnqueueWorkflow(iter([*parts, part(complete=True)]), PATIENCE)
    assert (sizes, client.queue().scheduled) == ([1] * 4, 4)
