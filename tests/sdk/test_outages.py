import asyncio
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from wakeline import App, BrokerUnavailable, ResultTimeout, WakelineError
from wakeline.transport import express
from wakeline_broker.rpc.jobs import JobService


async def test_an_absent_broker_is_one_line_with_the_address_and_the_remedy(vacant_address):
    app = App(vacant_address, patience=0.1)
    said = rf"^cannot reach the broker at {vacant_address} .*wakeline broker.*$"
    for ask in (lambda: app.enqueue("job"), app.handle("id").result, lambda: next(app.tail())):
        with pytest.raises(BrokerUnavailable, match=said):
            ask()
    with pytest.raises(BrokerUnavailable, match=said):
        await app.aenqueue("job")
    with pytest.raises(BrokerUnavailable, match=said):
        await app.ahints().__aenter__()
    with pytest.raises(ResultTimeout, match="cannot reach"):
        App(vacant_address).handle("id").result(timeout=0.1)


@pytest.mark.parametrize("url", ["localhost", "http://localhost:1", "me:secret@localhost:1"])
def test_a_malformed_address_says_how_to_write_one(url):
    with pytest.raises(WakelineError, match="write HOST:PORT") as caught:
        App(url).enqueue("job")
    assert "secret" not in str(caught.value)


def test_a_proxy_variable_does_not_divert_loopback(app, processes, vacant_address):
    script = "import wakeline; wakeline.App(patience=0).enqueue('job')"
    proxies = {"http_proxy": f"http://{vacant_address}", "no_proxy": "", "no_grpc_proxy": ""}
    proxies |= dict.fromkeys(["https_proxy", "grpc_proxy"], proxies["http_proxy"])
    assert processes.python("-c", script, url=app.url, env=proxies).wait() == 0


@pytest.mark.parametrize("coroutine", [False, True])
def test_an_enqueue_whose_answer_is_lost_makes_one_job(app, start_proxy, monkeypatch, coroutine):
    monkeypatch.setattr(express, "_BUSY_SECONDS", -1)  # A stream's answer looks different.
    proxy = start_proxy(app.url)
    client = App(proxy.address)
    client.enqueue("warm-up")
    proxy.drop_response(b"\0\0\5\0\0")  # The header of the DATA frame of an empty message.
    handle = asyncio.run(client.aenqueue("job")) if coroutine else client.enqueue("job")
    assert (proxy.dropped_responses, handle.duplicate) == (1, True)
    assert [job.id for job in app.admin.jobs(name="job")] == [handle.id]


def test_a_wait_outlasts_an_outage_that_is_longer_than_the_patience(
    start_broker, sqlite_url, connect
):
    broker = start_broker(sqlite_url, lease=60)
    handle = App(broker.address, patience=0).enqueue("job")
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(handle.result, 60)
        broker.restart()
        worker = connect(broker.address).worker("job")
        worker.finish(*worker.claim(), output=b"7")
        assert result.result() == 7


def test_a_call_that_a_proxy_resets_is_sent_again(start_quick_broker, make_app, monkeypatch):
    """gRPC reports a reset stream as INTERNAL."""
    enqueue, codes = JobService.Enqueue, [grpc.StatusCode.INTERNAL]

    async def reset_once(self, request):
        if codes:
            await self.context.abort(codes.pop(), "Received RST_STREAM with error code 2")
        return await enqueue(self, request)

    monkeypatch.setattr(JobService, "Enqueue", reset_once)
    app = make_app(start_quick_broker().address)
    handle = app.enqueue("job")
    assert (codes, [job.id for job in app.admin.jobs()]) == ([], [handle.id])
