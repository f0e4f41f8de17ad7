"""What a scope or a handler binds for logs and error trackers is there when a failure is logged."""

import contextlib
import contextvars
import logging

from harness import eventually
from wakeline import Abort, Retry

tenant = contextvars.ContextVar("tenant", default=None)


@contextlib.contextmanager
def bind_tenant():
    token = tenant.set("acme")
    try:
        yield
    finally:
        tenant.reset(token)


def fail(transition=None):
    raise ValueError


async def abort():
    raise Abort("no")


def test_a_failure_is_logged_with_the_variables_of_its_scopes(app, start_worker, monkeypatch):
    seen = []

    def note(record):
        if "failed" in record.getMessage():
            seen.append(tenant.get())
        return True

    monkeypatch.setattr(logging.getLogger("wakeline.worker"), "filters", [note])
    app.scope(bind_tenant)
    retry = Retry(attempts=2, backoff=0)
    app.observer("fail", name="abort", states=["dead_lettered"], from_start=True, retry=retry)(fail)
    handles = [app.job(each.__name__, retry=retry)(each).enqueue() for each in (fail, abort)]
    start_worker(app)
    eventually(lambda: all(each.status().state == "dead_lettered" for each in handles))
    eventually(lambda: len(seen) >= 5)
    assert seen == ["acme"] * 5
