"""The same handlers end in the same way under the harness and in a real worker."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, eventually
from testing import alike
from wakeline import App, JobCancelled, JobFailed, Retry
from wakeline.worker import Worker
from wakeline_broker.testing import Harness


@contextlib.contextmanager
def working(app, address):
    app.url = address
    worker = Worker(app, concurrency=2, target="testing.alike:in_children")
    with contextlib.closing(app), ThreadPoolExecutor(1) as thread:
        ended = thread.submit(asyncio.run, worker.run())
        try:
            yield
        finally:
            worker.stop(now=True)
        ended.result()


def describe(failure):
    return failure and (failure.type, failure.message)


def ending_of(handle):
    output = None
    with contextlib.suppress(JobFailed, JobCancelled):
        output = handle.result(PATIENCE)
    status = handle.status()
    return status.state, status.attempt, status.failures, describe(status.failure), output


def endings(app):
    handles, brief = {}, {"timeout": 0.05, "retry": Retry(attempts=1)}
    with contextlib.closing(App(app.url)) as unchecked:
        for name in app.registry.jobs:
            for what in [*alike.ACTS, 17]:
                options = brief if what == "times out" else {"key": "acme"}
                handles[name, what] = unchecked.enqueue(name, {"what": what}, **options)
        return {case: ending_of(handle) for case, handle in handles.items()}


@pytest.mark.parametrize(
    "app",
    [
        pytest.param(alike.make(scoped=False), id="plain"),
        pytest.param(alike.make(scoped=True), id="scoped"),
        pytest.param(alike.in_children, id="in children", marks=pytest.mark.drill),
    ],
)
def test_jobs_end_alike(app, quick_broker):
    with working(app, quick_broker.address):
        real = endings(app)
    with Harness(app):
        assert endings(app) == real
    assert {state for state, *_ in real.values()} == {"succeeded", "dead_lettered", "cancelled"}
    assert real["def", "StopIteration"][3] == ("StopIteration", "on purpose")


def dead_deliveries(app, drain):
    names, found = ["fine", "late", *(error.__name__ for error in alike.ERRORS)], {}
    app.enqueue_many(map(app.call, names))
    drain()
    for id in app.registry.observers:
        count = 1 if id.startswith("hasty") else len(alike.ERRORS)
        dead = app.admin.dead_deliveries(id)
        eventually(lambda dead=dead, count=count: len(list(dead)) >= count, f"{id} to fail")
        found[id] = {each.transition.name: describe(each.failure) for each in dead}
    return found


@pytest.mark.parametrize("scoped", [False, True])
def test_deliveries_fail_alike(quick_broker, scoped):
    app = App(scope=contextlib.nullcontext if scoped else None)
    alike.observe(app)
    with working(app, quick_broker.address):
        eventually(lambda: len(list(app.admin.observers())) == 4)
        real = dead_deliveries(app, lambda: None)
    with Harness(app) as jobs:
        assert dead_deliveries(app, jobs.drain) == real
    late = ("Timeout", "still running after its timeout of 0.01 s")
    assert real["hasty-def"] == real["hasty-async"] == {"late": late}
