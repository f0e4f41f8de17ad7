"""Follows and steers one workflow, from any process."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from wakeline.client.jobs.filters import Filter
from wakeline.client.jobs.handle import Client, Handle
from wakeline.client.jobs.listing import list_jobs
from wakeline.client.workflows.status import WorkflowStatus
from wakeline.client.workflows.waiting import Wait
from wakeline.errors import JobNotFound
from wakeline.limits import check_label
from wakeline.records.jobs import JobStatus, State
from wakeline.transport.connection import Rpc, Stubs
from wakeline.transport.paging import Listing
from wakeline.transport.plans import Plan, awaitable, blocking
from wakeline.v1 import workflow_pb2 as pb

# One call acts on every step.
_ACTION_TIMEOUT = 300.0


class WorkflowHandle:
    """A workflow's id, and the way to its status and its steps.

    `duplicate` says that the enqueue found the workflow there already, and created nothing.
    """

    def __init__(self, app: Client, workflow_id: str, duplicate: bool = False) -> None:
        self.id = workflow_id
        self.duplicate = duplicate
        self._app = app

    def __repr__(self) -> str:
        return f"WorkflowHandle({self.id!r})"

    def wait(self, timeout: float | timedelta | None = None) -> WorkflowStatus:
        """Returns once every step has ended, in any way. Raises NotFound or ResultTimeout."""
        return Wait(self._app.connection, self.id, timeout).result()

    async def await_end(self, timeout: float | timedelta | None = None) -> WorkflowStatus:
        """The coroutine of `wait`, whose `a` prefix would spell a keyword."""
        return await Wait(self._app.connection, self.id, timeout).aresult()

    def steps(self, *, states: Iterable[State] = ()) -> Listing[JobStatus]:
        """Lists the steps, parents before their children."""
        wanted = Filter(workflow_id=self.id, states=states)
        return list_jobs(self._app.connection, wanted, oldest_first=True)

    def step(self, label: str) -> Handle[Any]:
        """Finds the step with this label. Its result comes as plain JSON values."""
        for job in self.steps():
            if job.origin.step == label:
                return self._app.handle(job.id)
        raise self._no_step(label)

    async def astep(self, label: str) -> Handle[Any]:
        async for job in self.steps():
            if job.origin.step == label:
                return self._app.handle(job.id)
        raise self._no_step(label)

    def _status(self) -> Plan[WorkflowStatus]:
        """Describes the workflow, with the number of its steps in each state."""
        request = pb.GetWorkflowRequest(id=self.id)
        response = yield self._app.connection.rpc(lambda s: s.workflows.GetWorkflow, request)
        return WorkflowStatus.from_proto(response.workflow)

    def _cancel(self) -> Plan[int]:
        """Cancels the waiting steps, and asks the running ones to stop. Returns how many."""
        request = pb.CancelWorkflowRequest(id=self.id)
        response = yield self._act(lambda s: s.workflows.CancelWorkflow, request)
        return int(response.changed)

    def _retry(self) -> Plan[int]:
        """Requeues the failed steps, and those cancelled because of them. Returns how many."""
        request = pb.RetryWorkflowRequest(id=self.id)
        response = yield self._act(lambda s: s.workflows.RetryWorkflow, request)
        return int(response.changed)

    def _delete(self) -> Plan[None]:
        """Deletes it with its steps. Refused until they, and all that wait for them, have ended."""
        request = pb.DeleteWorkflowRequest(id=self.id)
        yield self._act(lambda s: s.workflows.DeleteWorkflow, request)

    status = blocking(_status)
    astatus = awaitable(_status)
    cancel = blocking(_cancel)
    acancel = awaitable(_cancel)
    retry = blocking(_retry)
    aretry = awaitable(_retry)
    delete = blocking(_delete)
    adelete = awaitable(_delete)

    def _act(self, method: Callable[[Stubs], Any], request: object) -> Rpc[Any]:
        return self._app.connection.rpc(method, request, timeout=_ACTION_TIMEOUT, action=True)

    def _no_step(self, label: str) -> JobNotFound:
        return JobNotFound(f"workflow {self.id} has no step labelled {label!r}")


def list_workflows(app: Client, name: str | None) -> Listing[WorkflowStatus]:
    wanted = "" if name is None else check_label("name", name)
    return Listing(
        lambda cursor: app.connection.rpc(
            lambda stubs: stubs.workflows.ListWorkflows,
            pb.ListWorkflowsRequest(name=wanted, cursor=cursor),
        ),
        lambda page: map(WorkflowStatus.from_proto, page.workflows),
    )
