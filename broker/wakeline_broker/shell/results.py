"""Waiting for jobs to end. It reads the jobs themselves, so it needs no history."""

import asyncio

from wakeline_broker.contract import TERMINAL, Content, Job, State
from wakeline_broker.core.refusal import Refusal, no_such_job
from wakeline_broker.shell.group_commit import GroupCommit
from wakeline_broker.shell.pulse import Pulse
from wakeline_broker.shell.runtime import Runtime


class Results:
    """However many callers wait, one query checks on all their jobs."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._loads = GroupCommit(runtime.health, self._load)
        self._waiters: dict[Pulse, str] = {}
        self._watching = False

    async def wait(self, job_id: str, seconds: float) -> tuple[Job, Content | None]:
        """The job once it has ended or the time is up, with its output if it succeeded."""
        ended = Pulse()
        self._waiters[ended] = job_id
        try:
            [job] = await self._loads.submit([job_id])
            if job and job.state not in TERMINAL and seconds > 0:
                if not self._watching:
                    self._watching = True
                    self._runtime.health.spawn(self._watch)
                await ended.wait(seconds)
                [job] = await self._loads.submit([job_id])
        finally:
            del self._waiters[ended]
        if job is None:
            raise no_such_job(job_id)
        if job.state is not State.SUCCEEDED:
            return job, None
        output = await self._runtime.haul(lambda: self._runtime.store.content(job_id, "output"))
        if output is None:
            raise no_such_job(job_id)
        return job, output

    async def _watch(self) -> None:
        clock, committed = self._runtime.clock, Pulse()
        with self._runtime.hints.on_commit(committed):
            while self._waiters:
                started = clock.monotonic()
                await self._check()
                # Leave the store to the jobs for at least half of the time.
                await asyncio.sleep(min(clock.monotonic() - started, self._runtime.poll_interval))
                await committed.wait(self._runtime.poll_interval)
        self._watching = False

    async def _check(self) -> None:
        waiters = dict(self._waiters)
        try:
            jobs = await self._load(list(waiters.values()))
        except Refusal:
            return
        for ended, job in zip(waiters, jobs, strict=True):
            if job is None or job.state in TERMINAL:
                ended.fire()

    async def _load(self, ids: list[str]) -> list[Job | None]:
        jobs = await self._runtime.guard(self._runtime.store.load(ids=set(ids)))
        by_id = {job.id: job for job in jobs}
        return [by_id.get(job_id) for job_id in ids]
