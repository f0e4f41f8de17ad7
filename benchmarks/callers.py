"""What callers wait for besides a plain enqueue: results, and bulk enqueues with options."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks import probe
from benchmarks.apps import app, noop
from benchmarks.driver import batches
from benchmarks.drivers.wakeline import WakelineDriver, WakelineSession
from benchmarks.measures import drain, enqueue
from benchmarks.sizes import Sizes
from benchmarks.trial import Figures, Row, Trial
from benchmarks.usage import CpuMeter
from harness import eventually
from wakeline import Handle, Job, State

COLLECTED = "results, jobs/s"
RESULTS = 3_000
SLOTS = 1_000

Variant = Callable[[int], Job[..., Any, None]]
Collector = Callable[[list[Handle[None]]], Awaitable[list[None]]]

VARIANTS: dict[str, tuple[str, Variant]] = {
    "unique": ("unique keys", lambda n: noop.using(unique_key=f"unique-{n}")),
    "idempotent": ("idempotency keys", lambda n: noop.using(idempotency_key=f"once-{n}")),
    "tagged": ("keys and tags", lambda n: noop.using(key=f"key-{n % 1_000}", tags=["a", "b"])),
}


async def _in_a_loop(handles: list[Handle[None]]) -> list[None]:
    return [handle.result() for handle in handles]


async def _gathered(handles: list[Handle[None]]) -> list[None]:
    return await asyncio.gather(*(handle.aresult() for handle in handles))


COLLECTORS: dict[str, tuple[str, Collector, float | None]] = {
    "together": ("results()", lambda handles: app.aresults(handles), 0.5),
    "gathered": ("gathered aresult()", _gathered, None),
    "loop": ("a loop of result()", _in_a_loop, None),
}


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    """Each has a row for either store."""
    found: dict[str, list[Row]] = {}
    for sqlite, where in ((False, ""), (True, " on SQLite")):
        driver, busy = WakelineDriver(sqlite=sqlite), WakelineDriver(SLOTS, sqlite=sqlite)
        plain = Trial("Bulk enqueue", driver, partial(enqueue.bulk, jobs=sizes.jobs))
        for name, (what, variant) in VARIANTS.items():
            title = f"Bulk enqueue with {what}"
            trial = Trial(title, driver, partial(bulk, variant=variant, jobs=sizes.jobs))
            row = Row(title + where, trial, enqueue.RATE, plain, at_least=0.75)
            found.setdefault(f"options.{name}", []).append(row)
        drained = Trial(f"Drain of {sizes.jobs:,}", busy, partial(drain.drain, jobs=sizes.jobs))
        jobs = min(RESULTS, sizes.jobs)
        for name, (what, collector, target) in COLLECTORS.items():
            title = f"{jobs:,} results by {what}"
            trial = Trial(title, busy, partial(collect, collector=collector, jobs=jobs))
            row = Row(title + where, trial, COLLECTED, drained, drain.RATE, at_least=target)
            found.setdefault(f"results.{name}", []).append(row)
    return found


async def bulk(session: WakelineSession, variant: Variant, jobs: int) -> Figures:
    variant(jobs).enqueue(probe.text(0))
    cpu = CpuMeter(session.servers() | {"client": os.getpid()})
    started = time.perf_counter()
    for numbers in batches(jobs):
        await app.aenqueue_many(variant(n).call(probe.text(n)) for n in numbers)
    return {enqueue.RATE: jobs / (time.perf_counter() - started)} | cpu.per_job(jobs)


async def collect(session: WakelineSession, collector: Collector, jobs: int) -> Figures:
    handles = app.enqueue_many(noop.call(probe.text(n)) for n in range(jobs))
    session.start_worker({})
    eventually(lambda: session.count(State.SUCCEEDED) == jobs, "the jobs")
    started = time.perf_counter()
    outputs = await collector(handles)
    seconds = time.perf_counter() - started
    if outputs != [None] * jobs:
        raise RuntimeError("the results are not the jobs' outputs")
    return {COLLECTED: jobs / seconds}
