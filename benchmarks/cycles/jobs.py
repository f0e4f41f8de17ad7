"""The jobs that the worker runs."""

import asyncio
import time

from wakeline import App, current_job

SHORT_SECONDS = 0.01

app = App()


@app.job("short")
async def short() -> float:
    started = time.time()
    await asyncio.sleep(SHORT_SECONDS)
    return started


@app.job("link")
async def link() -> float:
    return time.time()


@app.job("save")
async def save(times: int) -> float:
    """Gives the seconds that a checkpoint takes."""
    started = time.perf_counter()
    for number in range(times):
        await current_job().asave_checkpoint(number)
    return (time.perf_counter() - started) / times
