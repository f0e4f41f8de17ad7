"""The read API. It gives one viewer only its own queues, and only the detail that it may see."""

from typing import NamedTuple

from msgspec.structs import replace

from wakeline_broker.access import Permission, Principal
from wakeline_broker.access.scope import Scope
from wakeline_broker.contract import (
    Audit,
    Content,
    DeadDelivery,
    ErrorGroup,
    Found,
    Job,
    JobFilter,
    Schedules,
    Span,
    Surveys,
    Worker,
    Workflow,
)
from wakeline_broker.core import graphs, limits
from wakeline_broker.core.refusal import invalid
from wakeline_broker.dashboard.trends import Trend, Trends
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.jobs import Description
from wakeline_broker.shell.observing.observers import ObserverView
from wakeline_broker.shell.overview import QueueView
from wakeline_broker.shell.schedules import ScheduleView

_NEWEST_FIRST = Span()
_ERROR_GROUP = 200
_WORKFLOW_PAGES = 10


class FoundWorkflows(NamedTuple):
    workflows: list[tuple[Workflow, str]]
    """Each with its status, newest first."""
    before: int | None
    """Where to go on. None only if there are no more."""


def check_filter(viewer: Principal, filter: JobFilter) -> None:
    """A search by error would tell its text, a guess at a time."""
    for field in ("queue", "name", "key", "tag", "error"):
        limits.label(field, getattr(filter, field))
    if len(filter.error_group) > _ERROR_GROUP or "\0" in filter.error_group:
        raise invalid("error_group", filter.error_group, "the error of a listed group")
    if filter.workflow_id:
        limits.job_id("workflow_id", filter.workflow_id)
    if filter.error or filter.error_group:
        viewer.require(Permission.VIEW_SENSITIVE)
    if filter.queue:
        viewer.require_queue(filter.queue)


class Reads:
    """A method raises Refusal for what is invalid, absent or denied."""

    def __init__(self, broker: Broker, trends: Trends, viewer: Principal) -> None:
        self._broker = broker
        self._runtime = broker.runtime
        self._scope = Scope(broker, viewer)
        self._trends = trends
        self._viewer = viewer

    def now(self) -> float:
        return self._runtime.now()

    async def queues(self) -> list[QueueView]:
        return await self._scope.queues()

    async def jobs(self, filter: JobFilter, span: Span = _NEWEST_FIRST, limit: int = 50) -> Found:
        check_filter(self._viewer, filter)
        found = await self._scope.find(filter, span, limits.integer("limit", limit, 1, 1000))
        return Found(await self._scope.redact(found.jobs), found.rest)

    async def job(self, job_id: str) -> Description:
        await self._scope.require_jobs([limits.job_id("id", job_id)])
        job, timeline, waiting_for = await self._broker.jobs.describe(job_id)
        [job] = await self._scope.redact([job])
        return Description(job, await self._scope.redact(timeline), waiting_for)

    async def contents(self, job_id: str) -> dict[str, Content]:
        """The job's "payload" and, once it has succeeded, its "output"."""
        self._viewer.require(Permission.VIEW_SENSITIVE)
        await self._scope.require_jobs([limits.job_id("id", job_id)])
        payload = await self._broker.jobs.payload(job_id)
        output = await self._runtime.operator_read(
            lambda: self._runtime.store.content(job_id, "output")
        )
        return {"payload": payload} | ({"output": output} if output else {})

    async def error_groups(self, queue: str = "") -> list[ErrorGroup]:
        self._viewer.require(Permission.VIEW_SENSITIVE)
        self._viewer.require_queue(limits.label("queue", queue))
        return await self._broker.overview.error_groups(queue)

    async def workers(self) -> list[Worker]:
        return await self._scope.workers()

    async def schedules(self) -> list[ScheduleView]:
        """Without their jobs' payloads."""
        if not isinstance(self._runtime.store, Schedules):
            return []
        views = []
        for schedule, declared in await self._scope.schedules():
            bare = replace(schedule.recurrence, job=replace(schedule.recurrence.job, payload=b""))
            views.append(ScheduleView(replace(schedule, recurrence=bare), declared))
        return views

    async def observers(self) -> list[ObserverView]:
        return await self._scope.observers()

    async def dead_deliveries(
        self, observer_id: str, after: int = 0, limit: int = 50
    ) -> list[DeadDelivery]:
        await self._scope.require_observer(limits.required_label("observer", observer_id))
        dead = await self._broker.observers.dead_deliveries(observer_id, after, limit)
        dead = [each for each in dead if self._viewer.reaches(each.transition.queue)]
        transitions = await self._scope.redact([each.transition for each in dead])
        return [
            replace(each, transition=transition)
            for each, transition in zip(await self._scope.redact(dead), transitions, strict=True)
        ]

    async def audit(self, before: int = limits.INT63, limit: int = 50) -> list[Audit]:
        return await self._scope.audit(before, limit)

    async def workflows(
        self, name: str = "", before: int = limits.INT63, limit: int = 50
    ) -> FoundWorkflows:
        """A search among many that lie beyond the viewer's queues may stop early."""
        found: list[tuple[Workflow, str]] = []
        for _ in range(_WORKFLOW_PAGES):
            page = await self._broker.workflows.find(limits.label("name", name), before, limit + 1)
            for workflow in page:
                if await self._scope.reaches_workflow(workflow.id):
                    if len(found) == limit:
                        return FoundWorkflows(found, before)
                    found.append((workflow, graphs.status(workflow)))
                before = workflow.seq
            if len(page) <= limit:
                return FoundWorkflows(found, None)
        return FoundWorkflows(found, before)

    async def workflow(self, workflow_id: str) -> tuple[Workflow, str]:
        await self._scope.require_workflow(limits.job_id("id", workflow_id))
        workflow = await self._broker.workflows.get(workflow_id)
        return workflow, graphs.status(workflow)

    async def edges(self, jobs: list[Job]) -> list[tuple[int, int]]:
        """The seqs of each parent and child among these jobs."""
        store = self._runtime.store
        if not isinstance(store, Surveys):
            return []
        return await self._runtime.operator_read(
            lambda: store.edges_among([job.seq for job in jobs])
        )

    async def trends(self) -> dict[str, Trend]:
        """The last ten minutes of "succeeded", "failed" and "waiting"."""
        return await self._trends.seen_by(self._viewer)

    async def oldest_transaction(self) -> float | None:
        return await self._broker.overview.oldest_transaction()
