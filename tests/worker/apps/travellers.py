"""Handlers that say what travelled to them, under each executor."""

import asyncio
import contextlib
from contextvars import ContextVar
from dataclasses import dataclass

from wakeline import App, Retry, current_job
from wakeline.entities import Change, Entities

request_id = ContextVar("request-id", default=None)
tenant = ContextVar("tenant")
_in_scope = ContextVar("in_scope", default=None)

app = App(propagate=[request_id, tenant])


def here():
    return [dict(current_job().headers), request_id.get(), tenant.get("unset")]


@contextlib.contextmanager
def scope():
    _in_scope.set(here())
    yield


def look(then):
    """Enqueues the job `then`, and leaves values behind that no other job may find."""
    job, seen = current_job(), here()
    assert _in_scope.get() in (None, seen)
    child = app.enqueue(then).id if then else None
    request_id.set("left behind")
    tenant.set("left behind")
    job.progress(1, job.name)
    return {
        "seen": seen,
        "scoped": _in_scope.get() is not None,
        "child": child,
        "details": [list(job.tags), job.enqueued_at.isoformat(), job.is_last_attempt],
    }


@app.job("loop")
async def on_loop() -> dict:
    await asyncio.sleep(0)
    return look(None)


@app.job("loop.parent")
async def loop_parent() -> dict:
    return {"child": (await on_thread.aenqueue()).id}


@app.job("thread")
def on_thread(then: str | None = None) -> dict:
    return look(then)


@app.job("process", executor="process")
def in_child(then: str | None = None) -> dict:
    return look(then)


@app.job("doomed", retry=Retry(attempts=2, backoff=0))
def doomed() -> None:
    job = current_job()
    job.progress(0.5, f"attempt {job.attempt}")
    raise ValueError(f"{request_id.get()} {job.headers['own']} {job.is_last_attempt}")


@dataclass
class Order:
    id: int


orders = Entities(app).register(Order, "order")


@orders.handler
def order_changed(change: Change[Order]) -> None:
    current_job().progress(1, request_id.get() or "")
