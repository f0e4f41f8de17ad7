"""What workers cost: jobs in child processes against Celery's prefork pool, and idling."""

import asyncio
import time
from functools import partial

from benchmarks import apps
from benchmarks.driver import Session
from benchmarks.drivers.celery import CeleryDriver
from benchmarks.drivers.wakeline import WakelineDriver, WakelineSession
from benchmarks.measures.drain import RATE, until_finished
from benchmarks.sizes import Sizes
from benchmarks.trial import Figures, Row, Trial
from benchmarks.usage import CpuMeter, percent_of_a_core
from harness import eventually

IDLE = "idle broker and database, % of a core"
IDLE_WORKER = "one idle worker, % of a core"
CHILDREN = (4, 32)


def rows(sizes: Sizes) -> dict[str, list[Row]]:
    def against_prefork(children: int) -> Row:
        title = f"Drain in {children} child processes"
        drain = partial(warm_drain, children=children)
        ours = Trial(title, WakelineDriver(children), partial(drain, jobs=sizes.jobs // 10))
        theirs = Trial(title, CeleryDriver(children), partial(drain, jobs=sizes.jobs // 30))
        return Row(title, ours, RATE, theirs, at_least=3)

    count = max(1, sizes.workers // 10)
    title = f"{count:,} idle workers"
    measure = partial(idle, workers=count, seconds=sizes.seconds * 5)
    resting = Trial(title, WakelineDriver(), measure, repeats=False)
    return {
        "process": [against_prefork(min(each, sizes.jobs // 100)) for each in CHILDREN],
        "resting": [
            Row(f"{title}: broker and database", resting, IDLE, at_most=4),
            Row(f"{title}: each of them", resting, IDLE_WORKER),
        ],
    }


async def warm_drain(session: Session, children: int, jobs: int) -> Figures:
    """A first drain starts the children. The worker is then frozen while its jobs are loaded."""
    await session.load(children * 4)
    if isinstance(session, WakelineSession):
        worker = session.start_app("benchmarks.worker_apps:in_children")
    else:
        worker = session.start_worker({})
    await until_finished(session)
    worker.freeze()
    await session.load(jobs)
    cpu, started = CpuMeter(session.servers() | {"worker": worker.pid}), time.monotonic()
    worker.thaw()
    await until_finished(session, interval=0.05)
    figures = {RATE: jobs / (time.monotonic() - started)} | cpu.per_job(jobs)
    worker.terminate()
    return figures


async def idle(session: WakelineSession, workers: int, seconds: float) -> Figures:
    """The workers share a process, and each has its own connection and threads."""
    process = session.site.processes.python(
        "-m", "benchmarks.worker_apps", workers, url=apps.app.url
    )
    eventually(lambda: len(list(apps.app.admin.workers())) == workers, "the workers")
    await asyncio.sleep(seconds / 10)
    pids = (process.pid, *session.servers().values())
    theirs, *servers = await asyncio.gather(*(percent_of_a_core(pid, seconds) for pid in pids))
    return {
        IDLE: sum(servers),
        "idle broker, % of a core": servers[-1],
        IDLE_WORKER: theirs / workers,
    }
