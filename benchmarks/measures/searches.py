"""Every page and many searches, on a store with a long past."""

import html
import re
import time
from statistics import median
from urllib.request import urlopen

from benchmarks import finished_jobs
from benchmarks.apps import app
from benchmarks.drivers.wakeline import WakelineSession
from benchmarks.measures import pages
from benchmarks.trial import Figures
from wakeline import App
from wakeline.client.declarations import declare

LONGEST = "longest search to its answer, ms"

_ONWARD = re.compile(r'href="([^"]+)" rel="next" data-searches-on')
_OF_OLD_JOBS = (
    *("name=old", "worker_id=old", "min_duration=1m", "error=old", "error_group=OSError:+old"),
    *("key=customer-1", "tag=order-1", "until=19h", "until=19h&state=dead_lettered"),
    *(f"job={finished_jobs.OLDEST_ID}", f"job={finished_jobs.OLDEST_ID[-8:]}"),
    "schedule_id=schedule-0",
)
_OF_NOTHING = (
    *("name=absent", "queue=absent", "worker_id=absent", "schedule_id=absent", "error=absent"),
    *("min_duration=1d", "job=ffffffff", "since=1s&name=job-1", "state=leased&worker_id=worker-1"),
)


async def with_a_past(session: WakelineSession, jobs: int) -> Figures:
    _declare_schedules()
    session.broker.terminate()
    started = time.perf_counter()
    finished_jobs.fill(session, jobs)
    figures = {"filling the store, s": time.perf_counter() - started}
    timed = await pages.time_every_page(session)
    slowest, longest = timed[pages.SLOWEST], 0.0
    async with pages.with_dashboard(session) as (_, url):
        for query in (*_OF_OLD_JOBS, *_OF_NOTHING):
            first = median(pages.visit(f"{url}/jobs?{query}") for _ in range(5))
            steps, found = _follow(url, f"/jobs?{query}")
            if found != (query in _OF_OLD_JOBS):
                raise RuntimeError(f"the search {query} gave the wrong answer")
            figures[f"search {query}, ms"] = page = max(first, median(steps))
            if len(steps) > 1:
                figures[f"search {query} to its answer, ms"] = sum(steps)
            slowest, longest = max(slowest, page), max(longest, sum(steps))
    return timed | figures | {pages.SLOWEST: slowest, LONGEST: longest}


def _follow(url: str, path: str) -> tuple[list[float], bool]:
    """Goes on as a browser does. Gives each page's milliseconds, and whether a job was found."""
    steps = []
    while True:
        started = time.perf_counter()
        with urlopen(url + path) as response:
            text = response.read().decode()
        steps.append((time.perf_counter() - started) * 1000)
        if not (onward := _ONWARD.search(text)):
            return steps, 'id="job-' in text
        path = html.unescape(onward[1])


def _declare_schedules() -> None:
    extra = App(app.url)

    @extra.job("yearly")
    def yearly() -> None: ...

    for n in range(finished_jobs.SCHEDULES):
        extra.schedule(f"schedule-{n}", "@yearly", yearly.call())
    declare(extra.connection, extra.registry)
    extra.close()
