"""A handler for each executor, which says that it has begun and then runs until it is stopped."""

import asyncio
import time
from pathlib import Path

from wakeline import App, current_job

app = App()


def wait_to_be_stopped(mark: str) -> None:
    Path(mark).touch()
    while not current_job().stop_reason:
        time.sleep(0.002)


app.job("thread")(wait_to_be_stopped)


@app.job("process", executor="process")
def in_process(mark: str) -> None:
    wait_to_be_stopped(mark)


@app.job("loop")
async def on_loop(mark: str) -> None:
    Path(mark).touch()
    await asyncio.Event().wait()


@app.job("owner")
async def owner(mark: str) -> None:
    await current_job().agather("subjobs", [on_loop.call(mark)])
