"""Waiting for jobs to end. It reads the jobs themselves, so it needs no history."""

from collections.abc import Sequence

from wakeline_broker.contract import TERMINAL, Content, Job, Result, State
from wakeline_broker.core.refusal import no_such_job
from wakeline_broker.shell.endings import EndingWatcher
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit

_OUTPUT_BYTES = 2 * 1024 * 1024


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

    async def read(self, ids: Sequence[str]) -> list[Result]:
        """Of each of these jobs that exists. Some outputs are left out if they are too much."""
        return await self._runtime.transfer(lambda: self._runtime.store.results(ids, _OUTPUT_BYTES))

    async def any_ends(self, results: Sequence[Result], seconds: float) -> bool:
        """True once one of these jobs has ended or is gone. False once the time is up."""
        return await self._endings.wait({result.seq for result in results}, seconds)

    async def _load(self, ids: list[str]) -> list[Job | None]:
        jobs = await self._runtime.guard(self._runtime.store.load(ids=set(ids)))
        by_id = {job.id: job for job in jobs}
        return [by_id.get(job_id) for job_id in ids]
