"""What an action can do, in the viewer's name. Each checks its own permission and queues."""

import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from msgspec.structs import replace

from wakeline_broker.access import Permission, Principal
from wakeline_broker.access.scope import Scope
from wakeline_broker.contract import JobFilter, Limits
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.dashboard.reads import check_filter
from wakeline_broker.shell.actions import BATCH, Done, Selection
from wakeline_broker.shell.broker import Broker

Jobs = JobFilter | Sequence[str]

_PATIENCE = 20.0  # Within the time that proxies wait for an answer.


@dataclass
class Outcome:
    changed: int = 0
    refusals: list[Refusal] = field(default_factory=list)
    """A few of the reasons why jobs were left alone."""
    unfinished: bool = False
    """Time ran out, and more jobs may match."""


class Operations:
    """A method raises Refusal for what is invalid, absent or denied."""

    def __init__(self, broker: Broker, viewer: Principal) -> None:
        self._broker = broker
        self._scope = Scope(broker, viewer)
        self._viewer = viewer
        self._actor = limits.label("the viewer's name", viewer.name)

    async def cancel(self, jobs: Jobs) -> Outcome:
        self._viewer.require(Permission.CANCEL)
        return await self._sweep(jobs, self._broker.actions.cancel)

    async def requeue(self, jobs: Jobs, spread: float = 0.0) -> Outcome:
        self._viewer.require(Permission.REQUEUE)
        spread = limits.duration("spread", spread)
        return await self._sweep(jobs, partial(self._broker.actions.requeue, spread=spread))

    async def delete(self, jobs: Jobs) -> Outcome:
        self._viewer.require(Permission.DELETE)
        return await self._sweep(jobs, self._broker.actions.delete)

    async def pause_queue(self, queue: str) -> None:
        self._require_queue(Permission.PAUSE_QUEUES, queue)
        await self._broker.queues.pause(self._actor, queue, None)

    async def resume_queue(self, queue: str) -> None:
        self._require_queue(Permission.PAUSE_QUEUES, queue)
        await self._broker.queues.resume(self._actor, queue)

    async def limit_queue(self, queue: str, override: Limits) -> None:
        """Replaces the whole override."""
        self._require_queue(Permission.LIMIT_QUEUES, queue)
        await self._broker.queues.limit(self._actor, queue, override, clear=True)

    async def change_schedule(
        self, schedule_id: str, verb: Literal["trigger", "pause", "resume", "remove"]
    ) -> None:
        self._viewer.require(Permission.MANAGE_SCHEDULES)
        await self._scope.require_schedules(limits.required_label("schedule", schedule_id))
        schedules = self._broker.schedules
        if verb == "trigger":
            await schedules.trigger(self._actor, schedule_id, str(uuid.uuid4()))
        else:
            verbs = {"pause": schedules.pause, "resume": schedules.resume}
            await (schedules.remove if verb == "remove" else verbs[verb])(self._actor, schedule_id)

    async def replay(self, observer_id: str, position: int | None = None) -> int:
        await self._require_observer(observer_id)
        return await self._broker.observers.replay(self._actor, observer_id, position)

    async def skip_to_now(self, observer_id: str) -> None:
        await self._require_observer(observer_id)
        await self._broker.observers.reset(self._actor, observer_id, None, from_start=False)

    async def remove_observer(self, observer_id: str) -> None:
        await self._require_observer(observer_id)
        await self._broker.observers.remove(self._actor, observer_id)

    async def cancel_workflow(self, workflow_id: str) -> int:
        self._viewer.require(Permission.CANCEL)
        await self._scope.require_workflow(limits.job_id("id", workflow_id))
        return await self._broker.workflows.cancel(self._actor, workflow_id)

    async def retry_workflow(self, workflow_id: str) -> int:
        self._viewer.require(Permission.REQUEUE)
        await self._scope.require_workflow(limits.job_id("id", workflow_id))
        return await self._broker.workflows.retry(self._actor, workflow_id)

    def _require_queue(self, permission: Permission, queue: str) -> None:
        self._viewer.require(permission)
        self._viewer.require_queue(limits.required_label("queue", queue))

    async def _require_observer(self, observer_id: str) -> None:
        self._viewer.require(Permission.MANAGE_OBSERVERS)
        await self._scope.require_observer(limits.required_label("observer", observer_id))

    async def _sweep(self, jobs: Jobs, act: Callable[[str, Selection], Awaitable[Done]]) -> Outcome:
        outcome, deadline = Outcome(), time.monotonic() + _PATIENCE
        pending = [Selection(each) for each in await self._within_reach(jobs)]
        earlier: frozenset[str] = frozenset()
        while pending and time.monotonic() < deadline:
            selection = pending.pop()
            done = await act(self._actor, selection)
            outcome.changed += len(done.changed)
            earlier |= done.earlier
            outcome.refusals = [*outcome.refusals, *done.refused.values()][:10]
            if done.rest:
                pending.append(Selection(selection.jobs, done.rest))
        outcome.changed += len(earlier)
        outcome.unfinished = bool(pending)
        return outcome

    async def _within_reach(self, jobs: Jobs) -> list[Jobs]:
        viewer = self._viewer
        if isinstance(jobs, JobFilter):
            check_filter(viewer, jobs)
            jobs = self._scope.without_guessing(jobs)
            if jobs.queue or viewer.queues is None:
                return [jobs]
            return [replace(jobs, queue=queue) for queue in viewer.queues]
        limits.integer("the number of jobs selected", len(jobs), 1, BATCH)
        ids = [limits.job_id("id", job_id) for job_id in dict.fromkeys(jobs)]
        await self._scope.require_jobs(ids)
        return [ids]
