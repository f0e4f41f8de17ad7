"""WorkflowService."""

from collections.abc import AsyncIterator

from wakeline.v1 import workflow_pb2 as pb
from wakeline_broker.contract import NewJob, Workflow
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import too_large, violation
from wakeline_broker.core.workflow_filter import WorkflowFilter
from wakeline_broker.operations import workflows
from wakeline_broker.rpc import job_messages, paging
from wakeline_broker.rpc.messages import from_record
from wakeline_broker.rpc.service import Service
from wakeline_broker.shell.clock import Clock

_PARENTS = 1_000_000
_BYTES = 128 * 1024 * 1024
_PAGE = 50
_STATUSES = {
    number: name.removeprefix("WORKFLOW_STATUS_").lower() if number else ""
    for name, number in pb.WorkflowStatus.items()
}


class WorkflowService(Service):
    async def EnqueueWorkflow(
        self, requests: AsyncIterator[pb.EnqueueWorkflowRequest]
    ) -> pb.EnqueueWorkflowResponse:
        sent = await self.streams.run(_read_workflow(requests, self.caller.runtime.clock))
        duplicate = await workflows.enqueue_workflow(self.caller, *sent)
        return pb.EnqueueWorkflowResponse(duplicate=duplicate)

    async def GetWorkflow(self, request: pb.GetWorkflowRequest) -> pb.GetWorkflowResponse:
        workflow, status = await workflows.get_workflow(self.caller, request.id)
        return pb.GetWorkflowResponse(workflow=_workflow(workflow, status))

    async def ListWorkflows(self, request: pb.ListWorkflowsRequest) -> pb.ListWorkflowsResponse:
        before = paging.read_cursor(request.cursor) or limits.INT63
        status = _STATUSES.get(request.status, str(request.status))
        wanted = WorkflowFilter(request.name, request.name_contains, status)
        found = await workflows.list_workflows(self.caller, wanted, before, _PAGE)
        page = (_workflow(*each) for each in found.workflows)
        return pb.ListWorkflowsResponse(workflows=page, next_cursor=str(found.before or ""))

    async def CancelWorkflow(self, request: pb.CancelWorkflowRequest) -> pb.CancelWorkflowResponse:
        changed = await workflows.cancel_workflow(self.caller, request.id)
        return pb.CancelWorkflowResponse(changed=changed)

    async def RetryWorkflow(self, request: pb.RetryWorkflowRequest) -> pb.RetryWorkflowResponse:
        changed = await workflows.retry_workflow(self.caller, request.id)
        return pb.RetryWorkflowResponse(changed=changed)

    async def DeleteWorkflow(self, request: pb.DeleteWorkflowRequest) -> pb.DeleteWorkflowResponse:
        await workflows.delete_workflow(self.caller, request.id)
        return pb.DeleteWorkflowResponse()


async def _read_workflow(
    requests: AsyncIterator[pb.EnqueueWorkflowRequest], clock: Clock
) -> tuple[str, str, list[NewJob]]:
    """Joins the parts, and stops as soon as they add up to too much."""
    workflow_id = name = ""
    steps: list[NewJob] = []
    parents = size = 0
    now = clock.now()
    async for request in requests:
        workflow_id = workflow_id or limits.job_id("id", request.id)
        name = name or limits.required_label("name", request.name)
        for message in request.steps:
            steps.append(job_messages.read_job(message, now, workflow_id, clock.at))
            parents += len(steps[-1].parents)
        size += request.ByteSize()
        for unit, amount, limit in (
            ("steps", len(steps), workflows.STEPS),
            ("parents", parents, _PARENTS),
            ("bytes", size, _BYTES),
        ):
            if amount > limit:
                raise too_large("the workflow", amount, limit, unit, "split it")
        if request.complete:
            return workflow_id, name, steps
    raise violation("complete", "the stream ended before a message with complete set")


def _workflow(workflow: Workflow, status: str) -> pb.Workflow:
    return from_record(
        pb.Workflow,
        workflow,
        status=pb.WorkflowStatus.Value(f"WORKFLOW_STATUS_{status.upper()}"),
        ended_at=None if status == "running" else workflow.last_ended_at,
        **{state.value: count for state, count in workflow.steps.items()},
    )
