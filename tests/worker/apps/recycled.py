"""Handlers that say which process ran them, and which lifespans it had entered."""

import contextlib
import os
import time
from pathlib import Path

from wakeline import App, Retry, State, current_job

app = App()
MARKS = Path(os.environ["MARKS"])
leaked = []


@app.lifespan
@contextlib.contextmanager
def note_leaving():
    yield
    (MARKS / f"left-{os.getpid()}").write_text(str(os.getpid()))


def work(megabytes: int = 0, seconds: float = 0):
    # In pieces, since one long allocation would keep the heartbeats' thread from running.
    leaked.extend(b"x" * 10**6 for _ in range(megabytes))
    time.sleep(seconds)
    assert not current_job().stop_reason
    return os.getpid()


for executor in ("thread", "process"):
    app.job(f"work.{executor}", executor=executor, retry=Retry(attempts=1))(work)


@app.job("waits", retry=Retry(attempts=1))
def waits():
    return app.enqueue("work.thread").result()


@app.job("held")
def held(name: str):
    (path := MARKS / name).write_text(str(os.getpid()))
    while path.exists():
        time.sleep(0.02)


if os.environ.get("OBSERVE"):

    @app.observer("leak", from_start=True, states=[State.SCHEDULED])
    def leak(transition):
        leaked.append(b"x" * 300 * 10**6)
        (MARKS / transition.job_id).write_text(str(os.getpid()))
