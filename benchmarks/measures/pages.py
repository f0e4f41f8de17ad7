"""How long each page of the dashboard takes to answer."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncIterator
from statistics import median
from urllib.request import urlopen

from benchmarks import probe
from benchmarks.apps import app, noop
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.trial import Figures
from harness import aeventually, eventually
from harness.ports import Port
from wakeline import App, Retry
from wakeline.worker import Worker
from wakeline_broker.dashboard import pages, workflows

SLOWEST = "slowest page, ms"

_SEARCHES = ("state=succeeded", "state=dead_lettered", "name=absent", "error=absent", "tag=absent")


async def time_every_page(session: WakelineSession) -> Figures:
    """On a new broker over the session's store. A page's figure is the median of five visits."""
    async with with_dashboard(session) as (served, url):
        figures = {
            f"page {name}, ms": median(visit(url + path) for _ in range(5))
            for name, path in (await _paths()).items()
        }
        app.admin.remove_observer("pages")
        served.broker.terminate()
    return {SLOWEST: max(figures.values())} | figures


@contextlib.asynccontextmanager
async def with_dashboard(
    session: WakelineSession, *options: str
) -> AsyncIterator[tuple[WakelineSession, str]]:
    """A new broker over the session's store, and its dashboard's URL."""
    port = Port()
    options = ("--dashboard", port.address, *options)
    settings = dataclasses.replace(session.settings, broker_options=options)
    try:
        async with settings.open(session.site) as served:
            served.broker.wait_for_output("the dashboard is at")
            yield served, f"http://{port.address}"
    finally:
        port.release()


async def _paths() -> dict[str, str]:
    """Adds what the pages need besides finished jobs: failures, a workflow and an observer."""
    extra = App(app.url)

    @extra.job("failing", retry=Retry(attempts=1))
    def failing() -> None:
        raise ValueError("on purpose")

    @extra.observer("pages")
    def observe(transition: object) -> None: ...

    job = next(iter(app.admin.jobs()))
    flow = extra.workflow("wide")
    flow.add(failing.call()).fan_out(noop.call(probe.text(n)) for n in range(200))
    run = flow.enqueue()
    logging.getLogger("wakeline").setLevel(logging.CRITICAL)
    worker = Worker(extra)
    working = asyncio.create_task(worker.run())
    await aeventually(lambda: any(app.admin.errors(queue="default")) and any(app.admin.observers()))
    worker.stop()
    await working
    extra.close()
    eventually(lambda: not any(each.consumer_id for each in app.admin.observers()))

    filled = {
        "/jobs/{id}": f"/jobs/{job.id}",
        "/workflows/{id}": f"/workflows/{run.id}",
        "/queues/settings": f"/queues/settings?queue={job.queue}",
        "/observers/dead-deliveries": "/observers/dead-deliveries?observer=pages",
    }
    every = (*pages.EXTENSION.pages, *workflows.EXTENSION.pages)
    searches = {f"/jobs?{query}": f"/jobs?{query}" for query in _SEARCHES}
    return {page.path: filled.get(page.path, page.path) for page in every} | searches


def visit(url: str) -> float:
    """The milliseconds that a page takes."""
    started = time.perf_counter()
    with urlopen(url) as response:
        response.read()
    return (time.perf_counter() - started) * 1000
