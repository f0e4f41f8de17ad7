"""The jobs that the worker runs."""

import asyncio
import time
from datetime import timedelta

from benchmarks import probe
from wakeline import App, Snooze, current_job

LANES = 10
"""How many calls a large job has under way at once, so that round trips do not hide its growth."""

app = App()


@app.job("echo")
async def echo_job(number: int) -> int:
    return number


async def echo(number: int) -> int:
    return number


@app.job("add-up")
async def add_up(calls: int) -> int:
    job = current_job()
    return sum([await job.arecord(f"call-{number}", echo, number) for number in range(calls)])


@app.job("gather-up")
async def gather_up(subjobs: int) -> int:
    return sum(await current_job().agather("all", [echo_job.call(n) for n in range(subjobs)]))


@app.job("record-all")
async def record_all(entries: int) -> int:
    """It snoozes once they are recorded, and so replays them too."""
    job = current_job()

    async def record(lane: int) -> int:
        return sum([await job.arecord(f"call-{n}", echo, n) for n in range(lane, entries, LANES)])

    total = sum(await asyncio.gather(*map(record, range(LANES))))
    if job.attempt == 1:
        raise Snooze(0)
    return total


@app.job("receive-all")
async def receive_all(signals: int) -> int:
    job = current_job()

    async def receive(lane: int) -> int:
        return sum([await job.areceive(f"lane-{lane}", int) for _ in range(lane, signals, LANES)])

    return sum(await asyncio.gather(*map(receive, range(LANES))))


@app.job("listen")
async def listen() -> float:
    """Returns how long its signal took to reach it."""
    sent = await current_job().areceive("go", float, timeout=timedelta(days=3))
    return time.time() - sent


@app.job("talk")
async def talk(items: int, gap: float) -> None:
    for _ in range(items):
        await asyncio.sleep(gap)
        current_job().emit(time.time())


@app.job("hang")
async def hang() -> None:
    """Prints the time at which it starts, and that at which it is cancelled."""
    try:
        probe.delay(0)
        await asyncio.Event().wait()
    finally:
        probe.delay(0)
