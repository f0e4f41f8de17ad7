"""Each measure has a broker and a worker to itself. Times are from one start to a later one."""

import contextlib
from collections.abc import Iterator

from benchmarks import apps
from benchmarks.cycles.jobs import SHORT_SECONDS, app, link, save, short
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.trial import Figures

SHARE = "share of the ideal rate, %"
CHECKPOINT = "a checkpoint, ms"
ORDERED = "a job in one ordered key, ms"
STEP = "a step of a chain, ms"

SLOTS = 32
TIMEOUT = 600


async def short_jobs(session: WakelineSession, jobs: int) -> Figures:
    with _worker(session):
        # The first round starts all at once, so it is left out.
        handles = app.enqueue_many([short.call()] * (SLOTS + jobs + 1))
        seconds = handles[-1].result(TIMEOUT) - handles[SLOTS].result(TIMEOUT)
    return {SHARE: jobs * SHORT_SECONDS / SLOTS / seconds * 100}


async def one_after_another(session: WakelineSession, jobs: int) -> Figures:
    with _worker(session):
        before = save.enqueue(jobs // 2).result(TIMEOUT)

        app.admin.limit_queue("ordered", ordered=True)
        handles = app.enqueue_many([link.using(queue="ordered", key="k").call()] * (jobs + 1))
        ordered = handles[-1].result(TIMEOUT) - handles[0].result(TIMEOUT)

        flow = app.workflow("chain")
        first = last = flow.add(link.call())
        for _ in range(jobs):
            last = last.then(link.call())
        flow.enqueue()
        chain = last.result(TIMEOUT) - first.result(TIMEOUT)

        after = save.enqueue(jobs // 2).result(TIMEOUT)
    return {
        CHECKPOINT: (before + after) / 2 * 1000,
        ORDERED: ordered / jobs * 1000,
        STEP: chain / jobs * 1000,
    }


@contextlib.contextmanager
def _worker(session: WakelineSession) -> Iterator[None]:
    with contextlib.closing(app):
        app.url = apps.app.url
        session.start_app("benchmarks.cycles.jobs:app")
        link.enqueue().result(TIMEOUT)
        yield
