"""The part of a broker that lies within a principal's queues.

Lists leave out what lies beyond them, and `require_*` refuses it. Checking the permission for an
action is the caller's job, except that a search by error always needs VIEW_SENSITIVE.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from wakeline_broker.access.principals import Permission, Principal
from wakeline_broker.access.redaction import (
    Failing,
    parent_named_by,
    redact,
    redact_audit,
    without_parent,
)
from wakeline_broker.contract import Audit, Found, JobFilter, Span, Worker
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.observing.observers import ObserverView
from wakeline_broker.shell.overview import QueueView
from wakeline_broker.shell.schedules import ScheduleView

TAKEN = "00000000-0000-8000-8000-000000000000"
"""The id that stands for any job in another queue that holds a unique key. It is out of reach."""

_BATCH = 1000
_WHOLE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}", re.IGNORECASE)


class Scope:
    def __init__(self, broker: Broker, principal: Principal) -> None:
        self.broker = broker
        self.principal = principal
        self.limited = principal.queues is not None
        self._reaches = principal.reaches

    def one_queue(self, queue: str) -> str:
        """A filter's queue. For a principal that has only one, "every queue" is that one."""
        queues = self.principal.queues
        if not queue and queues and len(queues) == 1:
            [queue] = queues
        self.principal.require_queue(queue)
        return queue

    def without_guessing(self, filter: JobFilter) -> JobFilter:
        """A search by error must not spell out the id of a parent in another queue."""
        guesses = self.limited and filter.error and not _WHOLE_ID.search(filter.error)
        return replace(filter, hides_parents=True) if guesses else filter

    async def find(self, filter: JobFilter, span: Span, limit: int) -> Found:
        """Each queue is searched alone, so not even the cursor tells of a match in another."""
        if filter.error or filter.error_group:
            self.principal.require(Permission.VIEW_SENSITIVE)
        filter = self.without_guessing(filter)
        find, queues = self.broker.jobs.find, self.principal.queues
        if queues is None or filter.queue:
            self.principal.require_queue(filter.queue)
            return await find(filter, span, limit)
        pages = [await find(replace(filter, queue=queue), span, limit) for queue in queues]
        rests = [page.rest for page in pages if page.rest]
        rest = max(rests, key=lambda rest: rest.high - rest.low, default=None)
        jobs = [job for page in pages for job in page.jobs]
        jobs = [job for job in jobs if not (rest and rest.low <= job.seq <= rest.high)]
        jobs.sort(key=lambda job: job.seq, reverse=not span.oldest_first)
        if len(jobs) > limit:
            rest = span.beyond(jobs[limit - 1].seq)
        return Found(jobs[:limit], rest)

    async def queues(self) -> list[QueueView]:
        views = await self.broker.overview.queues()
        return [view for view in views if self._reaches(view.settings.name)]

    async def workers(self) -> list[Worker]:
        workers = await self.broker.overview.workers()
        return [worker for worker in workers if all(map(self._reaches, worker.queues or [""]))]

    async def observers(self) -> list[ObserverView]:
        views = await self.broker.observers.all()
        return [view for view in views if self._reaches(view.observer.filter.queue)]

    async def schedules(self) -> list[ScheduleView]:
        views = await self.broker.schedules.all()
        views = [view for view in views if self._reaches(view.schedule.recurrence.job.queue)]
        # A schedule may have been declared for another queue when it made its last job.
        beyond = await self.jobs_beyond(filter(None, (v.schedule.last_job_id for v in views)))
        return [
            view._replace(schedule=replace(view.schedule, last_job_id=""))
            if view.schedule.last_job_id in beyond
            else view
            for view in views
        ]

    async def audit(self, before: int, limit: int) -> list[Audit]:
        """A record does not say which queues it touched, so the log needs them all."""
        if self.limited:
            raise self.principal.denied("is limited to some queues; the audit log needs them all")
        records = await self.broker.overview.audit(before, limit)
        return [redact_audit(self.principal, record) for record in records]

    async def jobs_beyond(self, job_ids: Iterable[str]) -> set[str]:
        """Those of these jobs that are stored in other queues."""
        ids = set(job_ids) if self.limited else set()
        beyond = {
            id for id, queue in (await self._queues_of(ids)).items() if not self._reaches(queue)
        }
        return beyond | (ids & {TAKEN})

    async def jobs_within(self, job_ids: Iterable[str]) -> set[str]:
        """Those of these jobs that are stored in its own queues."""
        queues = await self._queues_of(set(job_ids))
        return {job_id for job_id, queue in queues.items() if self._reaches(queue)}

    async def redact(self, records: Sequence[Failing]) -> list[Failing]:
        """Without sensitive detail if it may not view that, and without other queues' ids."""
        records = [redact(self.principal, record) for record in records]
        named = [
            parent_named_by(r.failure.type, r.failure.message) if r.failure else "" for r in records
        ]
        beyond = await self.jobs_beyond(filter(None, named))
        return [
            replace(
                each, failure=replace(each.failure, message=without_parent(each.failure.message))
            )
            if each.failure and parent_id in beyond
            else each
            for each, parent_id in zip(records, named, strict=True)
        ]

    async def reaches_workflow(self, workflow_id: str) -> bool:
        """Only if it reaches every step."""
        span = Span() if self.limited else None
        while span:
            found = await self.broker.jobs.find(JobFilter(workflow_id=workflow_id), span, _BATCH)
            if not all(self._reaches(job.queue) for job in found.jobs):
                return False
            span = found.rest
        return True

    async def require_jobs(self, job_ids: Iterable[str]) -> None:
        if beyond := await self.jobs_beyond(job_ids):
            first = min(beyond)
            what = "the job that holds the unique key" if first == TAKEN else f"job {first}"
            raise self.principal.beyond(what)

    async def require_workflow(self, workflow_id: str) -> None:
        if not await self.reaches_workflow(workflow_id):
            raise self.principal.beyond(f"workflow {workflow_id}")

    async def require_schedules(self, *schedule_ids: str) -> None:
        for view in await self.broker.schedules.all() if self.limited else ():
            recurrence = view.schedule.recurrence
            if recurrence.id in schedule_ids and not self._reaches(recurrence.job.queue):
                raise self.principal.beyond(f"schedule {recurrence.id!r}")

    async def require_observer(self, observer_id: str) -> None:
        for view in await self.broker.observers.all() if self.limited else ():
            if view.observer.id == observer_id and not self._reaches(view.observer.filter.queue):
                raise self.principal.beyond(f"observer {observer_id!r}")

    async def _queues_of(self, job_ids: set[str]) -> dict[str, str]:
        runtime, ids = self.broker.runtime, list(job_ids)
        queues: dict[str, str] = {}
        for start in range(0, len(ids), _BATCH):
            jobs = await runtime.operator_read(
                partial(runtime.store.load, ids=ids[start:][:_BATCH])
            )
            queues |= {job.id: job.queue for job in jobs}
        return queues
