"""Each measure gets a broker with an empty store, and returns named figures."""

import asyncio
import time
from contextlib import ExitStack

from benchmarks import apps, probe
from benchmarks.driver import batches
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.failures import jobs as failing
from benchmarks.measures.drain import POLL_INTERVAL, RATE, TIMEOUT, printed
from benchmarks.trial import Figures
from benchmarks.usage import CpuMeter
from harness import eventually, is_serving, postgres
from harness.ports import Port
from wakeline import State
from wakeline_broker.contract import NewJob, Recurrence, Schedule
from wakeline_stores.postgres import PostgresStore
from wakeline_stores.sql.columns import pack
from wakeline_stores.sqlite import SqliteStore

BYTES = "stored, bytes/job"
LATE = "the last job's delay, s"

_TIME_TO_START = 3


async def drain(session: WakelineSession, handler: str, jobs: int) -> Figures:
    """As the plain drain, until each job's first attempt is recorded."""
    job = getattr(failing, handler)
    for numbers in batches(jobs):
        await apps.app.aenqueue_many(job.call(probe.text(number)) for number in numbers)
    postgres.query(session.site.url, "ANALYZE")
    postgres.query(session.site.url, "CHECKPOINT")
    servers, environment = session.servers(), {probe.JOBS_VARIABLE: str(jobs)}
    worker = session.start_app("benchmarks.failures.jobs:app", environment=environment)
    await printed(worker, 1)
    cpu = CpuMeter(servers | {"worker": worker.pid})
    first_start, _ = await printed(worker, 2)
    async with asyncio.timeout(TIMEOUT):
        while session.count(State.LEASED):
            await asyncio.sleep(POLL_INTERVAL)
    figures = {RATE: jobs / (time.time() - first_start)} | cpu.per_job(jobs)
    return figures | {BYTES: _stored(session) / jobs}


def _stored(session: WakelineSession) -> int:
    if session.settings.sqlite:
        return (session.site.folder / "wakeline.db").stat().st_size
    return int(
        postgres.query(session.site.url, "SELECT pg_database_size(current_database())")[0][0]
    )


async def tick(session: WakelineSession, count: int, *, overlap: bool, brokers: int) -> Figures:
    """From the tick until the store shows every schedule's job."""
    settings, site = session.settings, session.site
    url = f"sqlite:///{site.folder}/wakeline.db" if settings.sqlite else site.url
    session.broker.terminate()
    due_at = time.time() + _TIME_TO_START
    await _declare(url, count, due_at, overlap)
    session.broker.start()
    with ExitStack() as stack:
        addresses = [apps.app.url]
        for port in (Port() for _ in range(brokers - 1)):
            stack.callback(port.release)
            site.processes.wakeline("broker", "--store", url, "--listen", port.address)
            addresses.append(port.address)
        eventually(lambda: all(map(is_serving, addresses)), "the brokers")
        if time.time() > due_at:
            raise RuntimeError("the brokers were not serving by the tick")
        await asyncio.sleep(due_at - time.time())
        async with asyncio.timeout(TIMEOUT):
            while (made := session.count(State.SCHEDULED)) < count:
                await asyncio.sleep(5 * POLL_INTERVAL)
    if made != count:
        raise RuntimeError(f"{count:,} schedules made {made:,} jobs")
    return {LATE: time.time() - due_at}


async def _declare(url: str, count: int, due_at: float, overlap: bool) -> None:
    """By SQL, since a declaration cannot choose its first tick."""
    job, rows = NewJob("", "noop", "default", 0, b"{}"), []
    for number in range(count):
        recurrence = Recurrence(id=f"s{number}", cron="0 3 1 1 *", job=job, no_overlap=not overlap)
        schedule = Schedule(recurrence=recurrence, created_at=0, next_tick=due_at)
        rows.append((recurrence.id, due_at, pack(schedule)))
    store = SqliteStore(url) if url.startswith("sqlite") else PostgresStore(url)
    insert = """INSERT INTO wl.schedules (id, created_at, revision, due_at, record)
                VALUES ($1, 0, 0, $2, $3)"""
    try:
        await store.write(lambda db: db.execute_many(insert, rows))
    finally:
        await store.close()
