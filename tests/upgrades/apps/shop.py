"""An app that is written for the release, and runs only on it."""

import asyncio
import json
import os
from pathlib import Path

import wakeline
from wakeline import Abort, App, Retry, Transition, current_job

assert Path(wakeline.__file__).is_relative_to(os.environ["RELEASED"]), wakeline.__file__

FOLDER = Path(os.environ["SHOP"])
GATE = FOLDER / "gate"

app = App()
app.queue("ledger", ordered=True)
# Has only an observer, so that it can be left behind.
audit = App()


def note(journal, **facts):
    with (FOLDER / f"{journal}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(facts).encode() + b"\n")


@app.job("echo")
async def echo(value: int = 0, held: bool = False) -> int:
    job = current_job()
    note("starts", job_id=job.id, attempt=job.attempt)
    if held:
        while not GATE.exists():
            await asyncio.sleep(0.05)
        await job.asave_checkpoint(value)  # Waits for a heartbeat to be accepted.
    return value


@app.job("flaky", retry=Retry(attempts=2, backoff=0.05))
async def flaky() -> int:
    job = current_job()
    if job.attempt == 1:
        await job.asave_checkpoint(7)
        raise ValueError("not yet")
    return job.checkpoint


@app.job("broken")
async def broken() -> str:
    if not GATE.exists():
        raise Abort("the gate is shut")
    return "mended"


@app.job("total")
def total() -> int:
    return sum(current_job().outputs(echo))


app.schedule("pulse", every=1, call=echo.using(queue="pulse").call(), overlap=False)


def observe(journal, transition):
    note(journal, position=transition.position, job_id=transition.job_id, state=transition.state)


@app.observer("live")
async def live(transition: Transition) -> None:
    observe("live", transition)


@audit.observer("behind")
async def behind(transition: Transition) -> None:
    observe("behind", transition)


# For a store that has no queue limits and no schedules.
plain = App()
plain.registry.jobs.update(app.registry.jobs)
plain.registry.observers.update(app.registry.observers)
