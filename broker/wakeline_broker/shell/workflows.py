"""Workflows: graphs that are enqueued, cancelled, retried and deleted as one."""

from collections.abc import Sequence
from functools import partial

from wakeline_broker.contract import (
    FAILED,
    Audit,
    Change,
    Job,
    JobFilter,
    NewJob,
    Rejected,
    Span,
    State,
    StoredSteps,
    Workflow,
)
from wakeline_broker.core import graphs, machine
from wakeline_broker.core.refusal import Cause, Refusal, invalid, no_such
from wakeline_broker.core.repeats import Repeat
from wakeline_broker.shell.actions import UNFINISHED, Actions, Decision, Selection
from wakeline_broker.shell.dependencies import graphs_of, store_graph
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import resends

_COMPARED = 1000


class Workflows:
    def __init__(self, runtime: Runtime, actions: Actions) -> None:
        self._runtime = runtime
        self._actions = actions

    async def enqueue(self, workflow_id: str, name: str, steps: Sequence[NewJob]) -> bool:
        """Store all of it or none. True if it was stored already."""
        workflow = Workflow(workflow_id, name, self._runtime.now())
        missing: frozenset[str] = frozenset()
        while True:
            arranged, refused = graphs.arrange(dict(enumerate(steps)), missing)
            if refused:
                raise min(refused.values(), key=lambda each: each.cause is not Cause.NOT_FOUND)
            stored = await store_graph(self._runtime, list(arranged.values()), workflow)
            if not isinstance(stored, Rejected):
                return stored[0] is not None
            if stored.taken_ids:
                raise invalid("steps.id", min(stored.taken_ids), "an id that no other job has")
            missing = stored.missing_parents

    async def confirm_repeat(self, workflow_id: str, steps: Sequence[NewJob]) -> bool:
        """Refuse steps that are not those of the stored workflow. False if that is gone by now."""
        runtime, store = self._runtime, self._runtime.store
        if not isinstance(store, StoredSteps):
            return True
        repeat = Repeat(workflow_id, steps)
        try:
            repeat.check_size(sum((await self.get(workflow_id)).steps.values()))
            for start in range(0, len(steps), _COMPARED):
                sent = steps[start : start + _COMPARED]
                read = partial(store.steps, workflow_id, [step.id for step in sent])
                stored = {step.id: step for step in await runtime.operator_read(read)}
                for step in sent:
                    repeat.check_step(step, stored.get(step.id))
        except Refusal:
            if await runtime.guard(graphs_of(runtime).workflows(workflow_id=workflow_id)):
                raise
            return False
        return True

    async def get(self, workflow_id: str) -> Workflow:
        store = graphs_of(self._runtime)
        found = await self._runtime.operator_read(lambda: store.workflows(workflow_id=workflow_id))
        if not found:
            raise no_such("workflow", "id", workflow_id)
        return found[0]

    async def find(self, name: str, before: int, limit: int) -> list[Workflow]:
        store = graphs_of(self._runtime)
        return await self._runtime.operator_read(
            lambda: store.workflows(name=name, before=before, limit=limit)
        )

    async def cancel(self, actor: str, workflow_id: str) -> int:
        """Children go first, so that no parent's ending releases a step or counts as a failure."""
        await self.get(workflow_id)
        audit = self._runtime.audit(actor, "workflow.cancel", workflow_id)
        changed = await self._sweep(audit, UNFINISHED, machine.cancel, oldest_first=False)
        return len(changed) + len(resends.jobs_changed(audit.action))

    async def retry(self, actor: str, workflow_id: str) -> int:
        """Parents go first. A failure may still be spreading, so sweep until none is left."""
        revived: set[int] = set()

        def revive(job: Job, now: float) -> Change | None:
            victim = job.failure is not None and job.failure.type == machine.PARENT_FAILED
            if job.seq in revived or not (job.state in FAILED or victim):
                return None
            return machine.requeue(job, now)

        await self.get(workflow_id)
        audit = self._runtime.audit(actor, "workflow.retry", workflow_id)
        states = machine.REQUEUEABLE
        while changed := await self._sweep(audit, states, revive, oldest_first=True):
            revived |= changed
            states = frozenset({State.CANCELLED})
        return len(revived) + len(resends.jobs_changed(audit.action))

    async def delete(self, actor: str, workflow_id: str) -> None:
        runtime = self._runtime
        audit = runtime.audit(actor, "workflow.delete", workflow_id)
        if resends.done_before(audit.action, workflow_id):
            return
        if not await runtime.guard(graphs_of(runtime).delete_workflow(workflow_id, audit)):
            running = graphs.status(await self.get(workflow_id)) == "running"
            obstacle = "is running" if running else "has an unfinished job that depends on it"
            message = f"workflow {workflow_id} {obstacle}; wait for that, or cancel it"
            raise Refusal(Cause.WRONG_STATE, message, field="id")

    async def _sweep(
        self, audit: Audit, states: frozenset[State], decide: Decision, *, oldest_first: bool
    ) -> set[int]:
        """Apply a decision to the audited workflow's steps in these states. Gives those changed."""
        changed: set[int] = set()
        span: Span | None = Span(oldest_first=oldest_first)
        while span:
            selection = Selection(JobFilter(workflow_id=audit.target), span)
            done = await self._actions.change(selection, states, decide, "", audit)
            changed.update(job.seq for job in done.changed)
            span = done.rest
        return changed
