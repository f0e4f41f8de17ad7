"""The proxy's faults really happen, or the tests that rely on them would prove nothing."""

import concurrent.futures

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from harness import Stream, eventually, is_serving
from harness.protocol import open_channel


@pytest.fixture
def server_address():
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0).wait()


def watch(cleanup, proxy):
    stub = health_pb2_grpc.HealthStub(cleanup.enter_context(open_channel(proxy.address)))
    stream = Stream(stub.Watch, health_pb2.HealthCheckRequest())
    stream.receive()
    return stream


def test_a_cut_ends_open_streams_and_lets_new_ones_through(server_address, start_proxy, cleanup):
    proxy = start_proxy(server_address)
    stream = watch(cleanup, proxy)
    proxy.cut()
    with pytest.raises(grpc.RpcError):
        stream.receive()
    eventually(lambda: is_serving(proxy.address))


def test_a_silent_stream_is_closed_at_the_idle_limit(server_address, start_proxy, cleanup):
    proxy = start_proxy(server_address, idle_limit=1)
    with pytest.raises(grpc.RpcError):
        watch(cleanup, proxy).receive()
    assert proxy.idle_closures


def test_nothing_passes_a_silent_proxy_until_it_recovers(server_address, start_proxy):
    proxy = start_proxy(server_address)
    proxy.go_silent()
    assert not is_serving(proxy.address)
    proxy.recover()
    eventually(lambda: is_serving(proxy.address))
