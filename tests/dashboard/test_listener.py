import asyncio
import itertools
import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import PATIENCE, eventually
from wakeline import BrokerUnavailable
from wakeline.transport import express
from wakeline_broker.access import Permission, Security, registry, token_file
from wakeline_broker.dashboard.app import App
from wakeline_broker.settings import BrokerError, Settings, check_access
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store


@pytest.fixture(autouse=True)
def _lasting_streams(monkeypatch):
    """Unlike a browser, these tests do not renew a stream."""
    monkeypatch.setattr("wakeline_broker.dashboard.live._LIFETIME", 3600)


def test_metrics_need_a_token_for_every_queue_and_the_probes_need_none(guard, visit):
    served = guard(viewer=([Permission.VIEW], None), scoped=(Permission, ["mine"]))
    served.app.enqueue("job", queue="theirs")
    stranger = visit(served.url)
    assert stranger.get("/livez").text == stranger.get("/readyz").text == "ok\n"
    assert stranger.get("/metrics").status_code == 401
    assert visit(served.url, "scoped").get("/metrics").status_code == 403
    scrape = visit(served.url, "viewer").get("/metrics")
    assert scrape.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert 'wakeline_jobs{queue="theirs",state="scheduled"} 1.0' in scrape.text


def test_a_broker_is_not_ready_while_its_tokens_file_is_bad(guard, visit, cleanup):
    served = guard()
    visitor, good = visit(served.url, "root"), served.tokens_file.read_text()
    health = health_pb2_grpc.HealthStub(
        cleanup.enter_context(grpc.insecure_channel(served.address))
    )

    def serving():
        answer = health.Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
        return answer.status == answer.SERVING

    served.tokens_file.write_text(good[:-9])
    eventually(lambda: visitor.get("/").status_code != 200)
    signing_in = visitor.submit("/sign-in", token="root")
    for response in (*map(visitor.get, ("/readyz", "/", "/metrics")), signing_in):
        assert response.status_code == 503, response.url
        assert "cannot read its tokens" in response.text
    assert visitor.get("/livez").status_code == 200
    eventually(lambda: not serving())

    served.tokens_file.write_text(good)
    eventually(serving)
    assert visitor.get("/readyz").status_code == visitor.get("/").status_code == 200


@pytest.mark.parametrize("door", ["grpc", "/", "/metrics", "/sign-in"])
def test_a_file_mended_during_a_call_never_makes_a_good_token_look_bad(
    guard, visit, make_app, monkeypatch, tmp_path, door
):
    served = guard()
    app, visitor = make_app(served.address, token="root", patience=0), visit(served.url, "root")
    read, good = token_file.read, served.tokens_file
    files = itertools.cycle([tmp_path / "absent", good, good])
    monkeypatch.setattr(registry, "_REREAD_SECONDS", 0)
    monkeypatch.setattr(express, "_BUSY_SECONDS", -1)  # A stream would absorb the refusals.
    monkeypatch.setattr(token_file, "read", lambda _: read(next(files)))

    def admitted():
        if door == "grpc":
            try:
                return bool(app.enqueue("job"))
            except BrokerUnavailable:
                return False
        response = visitor.submit(door, token="root") if door == "/sign-in" else visitor.get(door)
        assert response.status_code in (200, 303, 503)
        return response.status_code != 503

    assert {admitted() for _ in range(10)} == {True, False}


def test_a_live_page_follows_its_tokens_grants_and_ends_when_it_is_revoked(guard, visit):
    served = guard(viewer=([Permission.VIEW], None))
    for queue in ("mine", "theirs"):
        served.app.enqueue("job", queue=queue)
    visitor = visit(served.url, "viewer")  # A session would end at the first change.

    with visitor.stream("GET", "/queues", headers={"accept": "text/event-stream"}) as stream:
        lines = stream.iter_lines()
        pages = (json.loads(line[5:]) for line in lines if line.startswith("data: "))
        assert "theirs" in next(pages)
        with token_file.editing(served.tokens_file) as tokens:
            viewer = tokens.pop()
            tokens.append(token_file.Token("viewer", viewer.sha256, viewer.permissions, ["mine"]))
        eventually(lambda: "theirs" not in next(pages))
        with token_file.editing(served.tokens_file) as tokens:
            tokens.pop()
        eventually(lambda: next(lines) == "event: gone")
        assert not list(pages)
    assert visitor.get("/queues").status_code == 401


def test_a_live_page_says_that_the_tokens_file_is_bad_and_returns_when_it_is_mended(guard, visit):
    served = guard()
    served.app.enqueue("job", queue="mine")
    visitor, good = visit(served.url, "root"), served.tokens_file.read_text()

    with visitor.stream("GET", "/queues", headers={"accept": "text/event-stream"}) as stream:
        pages = (line for line in stream.iter_lines() if line.startswith("data: "))
        served.tokens_file.write_text(good[:-9])
        notice = eventually(lambda: "mine" not in (page := next(pages)) and page)
        assert "cannot read its tokens" in notice
        served.tokens_file.write_text(good)
        assert "mine" in next(pages)


@pytest.mark.parametrize("option", ["listen", "dashboard"])
def test_both_listeners_need_the_same_beyond_loopback(option, tmp_path):
    """These checks open no socket."""
    (path := tmp_path / "tokens.json").write_text('{"tokens": []}')
    exposed, proxied = {option: "0.0.0.0:1"}, Security(path, tls_proxy=True)
    lacking = {"--tokens-file": Security(), "--tls-cert": Security(path), "--store": proxied}
    for remedy, security in lacking.items():
        with pytest.raises(BrokerError, match=remedy):
            check_access(Settings(security=security, **exposed))
    assert check_access(Settings("memory://", security=proxied, **exposed))


async def test_a_dashboard_that_nobody_looks_at_runs_nothing():
    broker = Broker(open_store("memory://"))
    before = asyncio.all_tasks()
    app = App(broker, None, (), ())
    assert asyncio.all_tasks() == before
    app.close()
