"""Headers and propagated variables, from every way to enqueue into every kind of handler."""

import asyncio
import contextlib
import importlib.util
import json
import sqlite3
from contextvars import ContextVar
from pathlib import Path

import psycopg
import pytest

from harness import PATIENCE, eventually
from wakeline import JobFailed, Retry, current_job
from wakeline.worker import Worker
from wakeline_broker.testing import Harness

APPS = Path(__file__).parent / "apps"
# Named like options of an outbox row, which they must not become.
OWN = {"queue": "elsewhere", "headers": 'é "\\', "job_id": ""}
NOTHING = [{}, None, "unset"]


@pytest.fixture
def tasks(cleanup):
    """A fresh copy of apps/travellers.py."""
    spec = importlib.util.spec_from_file_location("travellers", APPS / "travellers.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    cleanup.callback(module.app.close)
    return module


@contextlib.contextmanager
def setting(variable, value):
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def transaction_in(url):
    if not url.startswith("sqlite"):
        with psycopg.connect(url) as connection:
            yield connection
        return
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection
        connection.commit()


def seen(handle):
    return handle.result(PATIENCE)["seen"]


def of_request(request, own=OWN):
    return [{"request-id": request, **own}, request, "unset"]


def check_each_executor(tasks):
    for job in (tasks.on_loop, tasks.on_thread, tasks.in_child):
        options = {"headers": OWN, "tags": ["a", "b"], "retry": Retry(attempts=1)}
        with setting(tasks.request_id, job.name):
            handle = job.using(**options).enqueue()
        assert seen(handle) == of_request(job.name)
        status = handle.status()
        assert handle.result()["details"] == [["a", "b"], status.enqueued_at.isoformat(), True]
        assert (status.progress.fraction, status.progress.message) == (1, job.name)
        # The next one, in the same thread or child, finds nothing of it.
        assert seen(job.enqueue()) == NOTHING


def check_children(tasks):
    for call in (
        tasks.loop_parent.using(headers=OWN).call(),
        tasks.on_thread.using(headers=OWN).call("process"),
        tasks.in_child.using(headers=OWN).call("loop"),
    ):
        with setting(tasks.request_id, "r"), setting(tasks.tenant, ""):
            parent = tasks.app.submit(call)
        child = tasks.app.handle(parent.result(PATIENCE)["child"])
        assert seen(child) == [{"request-id": "r", "tenant": ""}, "r", ""]


def check_many_at_once(tasks):
    job, requests = tasks.on_loop.using(headers=OWN), [f"r{n}" for n in range(20)]

    async def enqueue(request):
        tasks.request_id.set(request)
        return await job.aenqueue()

    async def merged():
        return await asyncio.gather(*map(enqueue, requests))

    def lazily():
        for request in requests:
            with setting(tasks.request_id, request):
                yield job.call()

    for handles in (asyncio.run(merged()), tasks.app.enqueue_many(lazily())):
        assert list(map(seen, handles)) == list(map(of_request, requests))


def check_workflow(tasks):
    flow = tasks.app.workflow("flow")
    first = flow.add(tasks.on_loop.using(headers=OWN).call())
    second = first.then(tasks.on_thread.using(headers={"request-id": "its own"}).call())
    with setting(tasks.request_id, "flow"):
        flow.enqueue()
    assert [seen(first), seen(second)] == [of_request("flow"), of_request("its own", {})]


def check_retries_and_a_requeue(tasks):
    with setting(tasks.request_id, "r"):
        handle = tasks.doomed.using(headers={"own": "o"}).enqueue()
    for rounds in (1, 2):
        with pytest.raises(JobFailed):
            handle.result(PATIENCE)
        status = handle.status()
        failures = [step.failure.message for step in status.timeline if step.failure]
        assert failures == ["r o False", "r o True"] * rounds
        assert status.progress.message == f"attempt {2 * rounds}"
        tasks.app.admin.requeue([handle.id])


CHECKS = (
    check_each_executor,
    check_children,
    check_many_at_once,
    check_workflow,
    check_retries_and_a_requeue,
)


@pytest.mark.drill
def test_they_reach_a_real_workers_handlers_however_the_job_is_enqueued(
    tasks, store_url, start_quick_broker, processes
):
    # No heartbeat comes in time to carry any progress.
    url = tasks.app.url = start_quick_broker(store_url, lease=600, poll_interval=0.05).address
    worker = processes.worker("travellers:app", "--concurrency", "4", url=url, cwd=APPS)
    for check in CHECKS:
        check(tasks)

    with setting(tasks.request_id, "row"), transaction_in(store_url) as connection:
        one = tasks.on_loop.using(headers=OWN, transaction=connection).enqueue()
        [many] = tasks.app.enqueue_many([tasks.on_loop.call()], transaction=connection)
        change = tasks.app.handle(tasks.orders.track(connection, "insert", tasks.Order(1)))
    assert [seen(one), seen(many)] == [of_request("row"), of_request("row", {})]
    assert one.status().queue == "default"
    eventually(lambda: any(job.id == change.id for job in tasks.app.admin.jobs()), "the relay")
    change.result(PATIENCE)
    assert change.status().progress.message == "row"

    headers = ("--header", "request-id=typed", "--header", "list=a,b=c")
    typed = processes.run("enqueue", "loop", *headers, "--wait", url=url)
    assert json.loads(typed.stdout)["seen"] == of_request("typed", {"list": "a,b=c"})
    tasks.app.close()
    assert worker.terminate() == 0


@pytest.mark.parametrize("check", CHECKS)
def test_the_harness_carries_them_as_a_worker_does(tasks, check):
    with (
        setting(tasks.request_id, "set where the harness began"),
        Harness(tasks.app),
        setting(tasks.request_id, None),
    ):
        check(tasks)


def test_a_single_attempt_in_the_harness_has_them_and_so_has_its_scope(tasks):
    tasks.app.scope(tasks.scope)
    with Harness(tasks.app) as jobs, setting(tasks.request_id, "r"):
        for job in (tasks.on_loop, tasks.on_thread, tasks.in_child):
            call = job.using(headers=OWN, tags=["a"]).call()
            output = jobs.run(call, is_last_attempt=True).result()
            assert (output["seen"], output["scoped"]) == (of_request("r"), True)
            assert output["details"] == [["a"], jobs.now.isoformat(), True]
        assert tasks.request_id.get() == "r"


def test_a_schedule_has_its_calls_headers_and_not_its_declarers_variables(tasks):
    with setting(tasks.request_id, "at import"):
        tasks.app.schedule("tick", every=60, call=tasks.on_loop.using(headers=OWN).call())
        with Harness(tasks.app) as jobs:
            [attempt] = jobs.advance(60)
    assert attempt.result()["seen"] == [OWN, None, "unset"]


async def test_a_worker_started_during_a_request_lends_its_values_to_no_job(tasks, quick_broker):

    tasks.app.url, other = quick_broker.address, ContextVar("other")

    @tasks.app.job("other")
    def read_other() -> str:
        return other.get()

    observed = set()

    @tasks.app.observer("watch", states=["succeeded"])
    def watch(transition):
        observed.add((tasks.request_id.get(None), other.get()))

    handles = [await job.aenqueue() for job in (tasks.on_loop, tasks.on_thread, read_other)]
    with setting(tasks.request_id, "r"), setting(tasks.tenant, "t"), setting(other, "stays"):
        await Worker(tasks.app, burst=True, target="unused:app").run()
    *outputs, kept = [await handle.aresult(PATIENCE) for handle in handles]
    assert ([output["seen"] for output in outputs], kept) == ([NOTHING] * 2, "stays")
    assert observed == {(None, "stays")}


def test_an_included_app_and_its_includer_carry_each_others_variables(tasks, make_app):
    user = ContextVar("user")
    outer = make_app(propagate=[user, tasks.tenant])
    outer.include(tasks.app)

    @outer.job("outer")
    def read() -> dict:
        return {"headers": dict(current_job().headers), "user": user.get()}

    with Harness(outer), setting(user, "ana"), setting(tasks.request_id, "r"):
        assert seen(tasks.on_loop.enqueue()) == of_request("r", {"user": "ana"})
        expected = {"headers": {"user": "ana", "request-id": "r"}, "user": "ana"}
        assert read.enqueue().result() == expected
