"""Clients and workers that know two brokers on one PostgreSQL."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from harness import PATIENCE, Proxy, eventually, is_serving
from harness.ports import Port
from wakeline import App, JobCancelled, State, WakelineError


@pytest.fixture
def severable(postgres_url):
    """The database's URL through a proxy, and a function that takes the proxy away for good."""
    server = urlsplit(postgres_url).netloc.rpartition("@")[2]
    with contextlib.ExitStack() as stack:
        proxy = stack.enter_context(contextlib.closing(Proxy(server)))
        yield postgres_url.replace(server, proxy.address), stack.close


@pytest.mark.parametrize("fault", ["killed", "frozen", "not ready"])
@pytest.mark.drill
def test_clients_streams_and_a_running_job_move_to_the_next_broker(
    fault, postgres_url, severable, start_broker, start_quick_broker, make_app, stage
):
    # The lease outlasts the test, so the running job can end only by a report through the second.
    url, sever = severable
    first = start_broker(url, lease=120)
    second = start_quick_broker(postgres_url, lease=120)
    both = f"{first.address}, {second.address.replace('127.0.0.1', 'localhost')}"
    stage.worker("worker", both)
    app = make_app(both)
    running = app.enqueue("echo", {"value": 1, "gate": "fault"})
    stage.wait_for_start(running.id)

    async def follow():
        async with make_app(both).atail(states=[State.SUCCEEDED], from_start=True) as tail:
            subscribed.append(tail)
            async with asyncio.timeout(PATIENCE):
                return (await anext(tail)).job_id

    subscribed = []
    with ThreadPoolExecutor() as threads, make_app(both).tail(states=[State.SUCCEEDED]) as tail:
        waits = [
            threads.submit(asyncio.run, follow()),
            threads.submit(lambda: next(tail).job_id),
            threads.submit(make_app(both).handle(running.id).result, PATIENCE),
        ]
        eventually(lambda: subscribed)
        {"killed": first.kill, "frozen": first.freeze, "not ready": sever}[fault]()
        stage.open_gate("fault")
        newcomer = threads.submit(make_app(both, patience=0).enqueue, "other")
        assert app.enqueue("other").status().state is State.SCHEDULED
        assert [wait.result(PATIENCE) for wait in waits] == [running.id, running.id, 1]
        assert newcomer.result().status().state is State.SCHEDULED

    assert app.enqueue("echo", {"value": 2}).result(PATIENCE) == 2
    assert stage.starts(running.id) == [("worker", 1)]
    assert first.process.running == (fault != "killed")


def test_one_name_with_two_records_leads_to_the_broker_that_is_ready(
    postgres_url, severable, start_quick_broker, make_app, cleanup
):
    url, sever = severable
    port = Port()
    cleanup.callback(port.release)
    failing = start_quick_broker(url, listen=port.address)
    try:
        start_quick_broker(postgres_url, listen=f"[::1]:{port.number}")
    except Exception as error:
        pytest.skip(f"no IPv6 on loopback: {error}")
    apps = [make_app(f"localhost:{port.number}", patience=PATIENCE) for _ in range(8)]
    for app in apps:
        app.enqueue("before")
    sever()
    eventually(lambda: not is_serving(failing.address))
    for app in apps:
        app.enqueue("after")
    assert len(list(apps[0].admin.jobs(name="after"))) == 8


def test_hints_results_and_cancels_cross_brokers_without_a_poll(
    postgres_url, start_quick_broker, make_app, stage
):
    near, far = (start_quick_broker(postgres_url, lease=3, poll_interval=3600) for _ in range(2))
    app = make_app(near.address)
    stage.worker("worker", far.address).wait_for_output("is ready")
    with make_app(far.address).hints(["elsewhere"]) as hints:
        app.enqueue("other", queue="elsewhere")
        assert next(hints) == "elsewhere"
    assert app.enqueue("echo", {"value": 7}).result(PATIENCE) == 7

    held = app.enqueue("echo", {"gate": "never"})
    stage.wait_for_start(held.id)
    assert held.cancel().cancel_requested
    with pytest.raises(JobCancelled):
        held.result(PATIENCE)
    assert stage.starts(held.id) == [("worker", 1)]


@pytest.mark.parametrize(
    "url", ["localhost:1,", "localhost:1,localhost", "localhost:1 localhost:2", "me:1,secret@x:1"]
)
def test_a_list_with_one_malformed_address_is_refused_whole(url):
    with pytest.raises(WakelineError, match="several with commas") as caught:
        App(url).enqueue("job")
    assert "secret" not in str(caught.value)
