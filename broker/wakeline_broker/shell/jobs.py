"""What applications do with jobs."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from wakeline_broker.contract import (
    Content,
    FlowControl,
    Found,
    Job,
    JobFilter,
    Meter,
    NewJob,
    Queue,
    Span,
    Standing,
    State,
    Transition,
)
from wakeline_broker.core.refusal import Refusal, no_such_job, unsupported
from wakeline_broker.core.waiting import waiting_for
from wakeline_broker.shell.dependencies import Dependencies
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import changes
from wakeline_broker.shell.writing.group_commit import GroupCommit

_TIMELINE = 100


class Description(NamedTuple):
    job: Job
    timeline: list[Transition]
    waiting_for: str


class Jobs:
    def __init__(self, runtime: Runtime, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._flow = runtime.store if isinstance(runtime.store, FlowControl) else None
        self._runtime = runtime
        self._store = runtime.store
        # Apart, so that a small request does not wait while a large one crosses a slow link.
        self._small = GroupCommit(runtime.health, self._write)
        self._large = GroupCommit(runtime.health, self._write)

    async def enqueue(
        self, parts: Iterable[Mapping[int, NewJob]], *, small: bool = False
    ) -> dict[int, str | Refusal]:
        """Store a batch in order, writing its first parts while the later ones are being read.

        For each job that is not created, gives its duplicate's id or its refusal. If the caller
        leaves, the parts whose write has not begun are dropped.
        """
        enqueues = self._small if small else self._large
        answers: dict[int, str | Refusal] = {}
        writes: list[tuple[Iterable[int], asyncio.Future[list[str | None]]]] = []
        graph: dict[int, NewJob] = {}
        try:
            for jobs in parts:
                if not self._flow:
                    answers |= {
                        i: unsupported("unique keys") for i, j in jobs.items() if j.unique_key
                    }
                    jobs = {index: job for index, job in jobs.items() if index not in answers}
                if graph or any(job.parents for job in jobs.values()):
                    graph |= jobs
                    continue
                if writes:
                    await asyncio.sleep(0)
                    if writes[-1][1].done():
                        writes[-1][1].result()  # No part may overtake one that failed.
                if batch := list(jobs.values()):
                    size = sum(len(job.payload) for job in batch)
                    writes.append((jobs, enqueues.submit(batch, size)))
            for indexes, write in writes:
                answers |= {
                    i: job_id for i, job_id in zip(indexes, await write, strict=True) if job_id
                }
        except asyncio.CancelledError:
            enqueues.withdraw(write for _, write in writes)
            raise
        return answers | await self._dependencies.enqueue(graph) if graph else answers

    async def get(self, job_id: str) -> Job:
        jobs = await self._runtime.guard(self._store.load(ids=[job_id]))
        if not jobs:
            raise no_such_job(job_id)
        return jobs[0]

    async def describe(self, job_id: str) -> Description:
        operator_read, now = self._runtime.operator_read, self._runtime.now()
        job = await self.get(job_id)
        timeline = await operator_read(lambda: self._store.timeline(job_id, _TIMELINE))
        workers, queue, standing = [], Queue(job.queue), (Meter(), 0, Standing())
        if job.state is State.SCHEDULED:
            workers = await operator_read(lambda: self._store.workers(now))
            if flow := self._flow:
                [queue] = await operator_read(partial(flow.queues, job.queue)) or [queue]
                standing = await operator_read(partial(flow.standing, job.queue, job.key))
        return Description(job, timeline, waiting_for(job, workers, queue, standing, now))

    async def payload(self, job_id: str) -> Content:
        payload = await self._runtime.operator_read(lambda: self._store.content(job_id, "payload"))
        if payload is None:
            raise no_such_job(job_id)
        return payload

    async def find(self, filter: JobFilter, span: Span, limit: int) -> Found:
        return await self._runtime.operator_read(lambda: self._store.find(filter, span, limit))

    async def _write(self, jobs: list[NewJob]) -> list[str | None]:
        duplicates = await self._runtime.guard(self._store.enqueue(jobs, self._runtime.now()))
        self._runtime.hints.committed(changes.work_in(jobs))
        return duplicates
