"""Handlers that end in every way, for test_likeness.py. A worker's child imports them too."""

import asyncio
import contextlib
import time

from wakeline import Abort, App, Retry, Snooze, State, Undecodable, current_job
from wakeline.limits import MAX_PAYLOAD_BYTES

ERRORS = [ValueError, SystemExit, StopIteration, asyncio.CancelledError, Undecodable, Abort]
STOPS = ["times out", "is cancelled"]
ACTS = ["returns", "snoozes", "resumes", "misfits", "overflows", *STOPS]
ACTS += [error.__name__ for error in ERRORS]


def act(app, what):
    job = current_job()
    match what:
        case "returns":
            return [job.name, job.queue, job.key, job.attempt, job.stop_reason, job.checkpoint]
        case "snoozes" if job.attempt < 4:
            raise Snooze(0.001)
        case "resumes" if job.attempt == 1:
            job.save_checkpoint({"row": 7})
            raise OSError("once")
        case "resumes":
            return job.checkpoint
        case "misfits":
            return object()
        case "overflows":
            return "x" * MAX_PAYLOAD_BYTES
        case "is cancelled":
            app.handle(job.id).cancel()
    for error in ERRORS:
        if what == error.__name__:
            raise error("on purpose")
    return None


def make(scoped, executor=None):
    app, twice = App(scope=contextlib.nullcontext if scoped else None), Retry(attempts=2, backoff=0)

    @app.job("def", retry=twice, executor=executor)
    def blocking(what: str):
        value = act(app, what)
        while what in STOPS and not current_job().stop_reason:
            time.sleep(0.005)
        return value

    @app.job("async", retry=twice, executor=executor)
    async def awaited(what: str):
        value = act(app, what)
        if what in STOPS:
            await asyncio.Event().wait()
        return value

    return app


def observe(app):
    """Observers that fail at a job named after an error, and overrun at the job named late."""

    def deliver(transition):
        if transition.name == "late":
            time.sleep(0.02)
        for error in ERRORS:
            if transition.name == error.__name__:
                raise error("on purpose")

    async def adeliver(transition):
        deliver(transition)

    options = {"states": [State.SCHEDULED], "from_start": True, "retry": Retry(attempts=1)}
    for kind, function in {"def": deliver, "async": adeliver}.items():
        app.observer(kind, **options)(function)
        app.observer(f"hasty-{kind}", name="late", timeout=0.01, **options)(function)


in_children = make(scoped=True, executor="process")
