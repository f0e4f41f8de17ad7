"""Waiting for jobs to end. It reads the jobs themselves, so it needs no history."""

from collections.abc import Sequence

from wakeline_broker.contract import TERMINAL, Content, Job, State
from wakeline_broker.core.refusal import no_such_job
from wakeline_broker.shell.endings import EndingWatcher
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit


class Results:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._loads = GroupCommit(runtime.health, self._load)
        self._endings = EndingWatcher(runtime)

    async def wait(self, job_id: str, seconds: float) -> tuple[Job, Content | None]:
        """The job once it has ended or the time is up, with its output if it succeeded."""
        [job] = await self._loads.submit([job_id])
        if job and job.state not in TERMINAL and seconds > 0:
            await self._endings.wait([job.seq], seconds)
            [job] = await self._loads.submit([job_id])
        if job is None:
            raise no_such_job(job_id)
        if job.state is not State.SUCCEEDED:
            return job, None
        output = await self._runtime.transfer(lambda: self._runtime.store.content(job_id, "output"))
        if output is None:
            raise no_such_job(job_id)
        return job, output

    async def watch(self, ids: Sequence[str], seconds: float) -> list[str]:
        """Those of these jobs that have ended or are gone, once there is one or the time is up."""
        ended, seqs = await self._sort_out(ids)
        if not ended and seconds > 0 and await self._endings.wait(seqs, seconds):
            ended, _ = await self._sort_out(ids)
        return ended

    async def _sort_out(self, ids: Sequence[str]) -> tuple[list[str], set[int]]:
        """The ids of those that have ended or are gone, and the seqs of the others."""
        jobs = await self._loads.submit(ids)
        live = {job.id: job.seq for job in jobs if job and job.state not in TERMINAL}
        return [job_id for job_id in ids if job_id not in live], set(live.values())

    async def _load(self, ids: list[str]) -> list[Job | None]:
        jobs = await self._runtime.guard(self._runtime.store.load(ids=set(ids)))
        by_id = {job.id: job for job in jobs}
        return [by_id.get(job_id) for job_id in ids]
