import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from harness.protocol import Stream
from wakeline.v1 import job_pb2, observer_pb2, worker_pb2
from wakeline_broker.server import BrokerError


def test_sigterm_ends_every_stream_with_unavailable(store_url, start_broker, connect):
    broker = start_broker(store_url, lease=60)
    client = connect(broker.address)
    job_id = client.enqueue("other")
    waiting = client.jobs.WaitJob.future(job_pb2.WaitJobRequest(id=job_id, wait_seconds=10))
    observe = Stream(client.observers.Observe)
    observe.send(observer_pb2.ObserveRequest(subscription={"observer_id": "a", "consumer_id": "b"}))
    streams = [
        observe,
        client.worker("work").open_claim(),
        Stream(client.workers.Hints, worker_pb2.HintsRequest()),
        Stream(client.observers.Tail, observer_pb2.TailRequest()),
    ]
    for stream in streams:
        stream.receive()

    assert broker.terminate() == 0

    for stream in streams:
        with pytest.raises(grpc.RpcError, match="shutting down"):
            stream.receive(lambda response: False)
    assert waiting.code() == grpc.StatusCode.UNAVAILABLE
    assert "Traceback" not in broker.process.output


def test_reflection_lists_the_services(quick_broker, connect):
    stub = reflection_pb2_grpc.ServerReflectionStub(connect(quick_broker.address).channel)
    request = reflection_pb2.ServerReflectionRequest(list_services="")

    [response] = stub.ServerReflectionInfo(iter([request]))

    names = {service.name for service in response.list_services_response.service}
    assert {"wakeline.v1.WorkerService", "grpc.health.v1.Health"} <= names


@pytest.mark.parametrize("method", ["JobService/Enqueue", "WorkerService/Report"])
def test_bytes_that_are_no_message_are_refused_and_stop_nothing(quick_broker, connect, method):
    client = connect(quick_broker.address)

    with pytest.raises(grpc.RpcError) as raised:
        client.channel.unary_unary(f"/wakeline.v1.{method}")(b"\xff\xff\xff")

    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert client.job(client.enqueue("work")).name == "work"


def test_a_port_in_use_is_named(quick_broker, start_quick_broker):
    with pytest.raises(BrokerError, match=f"{quick_broker.address}: address already in use"):
        start_quick_broker(listen=quick_broker.address)


def test_a_sqlite_file_takes_one_broker(sqlite_url, start_quick_broker):
    start_quick_broker(sqlite_url)

    with pytest.raises(BrokerError, match=r"another broker is using .*store\.db"):
        start_quick_broker(sqlite_url)


def test_an_unreachable_database_is_named_without_its_password(start_quick_broker, vacant_address):
    with pytest.raises(BrokerError, match="PostgreSQL") as raised:
        start_quick_broker(f"postgresql://me:secret@{vacant_address}/jobs")

    assert "secret" not in str(raised.value)


def test_a_named_store_is_not_migrated_unasked(store_url, start_quick_broker):
    with pytest.raises(BrokerError, match="wakeline schema migrate"):
        start_quick_broker(store_url, auto_migrate=False)
