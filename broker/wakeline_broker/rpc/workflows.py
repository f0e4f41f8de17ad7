"""WorkflowService."""

from collections.abc import AsyncIterator

from wakeline.v1 import workflow_pb2
from wakeline_broker.contract import NewJob, Workflow
from wakeline_broker.core import graphs, limits
from wakeline_broker.core.refusal import invalid, too_large, violation
from wakeline_broker.rpc import job_messages, messages
from wakeline_broker.rpc.routing import Context, actor_of, scope_of
from wakeline_broker.rpc.streams import Streams
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock

_STEPS = 200_000
_PARENTS = 1_000_000
_BYTES = 128 * 1024 * 1024
_PAGE = 50


class WorkflowService:
    def __init__(self, broker: Broker, streams: Streams) -> None:
        self._broker = broker
        self._clock = broker.runtime.clock
        self._workflows = broker.workflows
        self._streams = streams

    async def EnqueueWorkflow(
        self, requests: AsyncIterator[workflow_pb2.EnqueueWorkflowRequest], context: Context
    ) -> workflow_pb2.EnqueueWorkflowResponse:
        workflow_id, name, steps = await self._streams.run(_read_workflow(requests, self._clock))
        while duplicate := await self._workflows.enqueue(workflow_id, name, steps):
            # First, since the comparison would describe a workflow in other queues.
            await scope_of(self._broker, context).require_workflow(workflow_id)
            if await self._workflows.confirm_repeat(workflow_id, steps):
                break
        return workflow_pb2.EnqueueWorkflowResponse(duplicate=duplicate)

    async def GetWorkflow(
        self, request: workflow_pb2.GetWorkflowRequest, context: Context
    ) -> workflow_pb2.GetWorkflowResponse:
        workflow = await self._workflows.get(limits.job_id("id", request.id))
        return workflow_pb2.GetWorkflowResponse(workflow=_workflow(workflow))

    async def ListWorkflows(
        self, request: workflow_pb2.ListWorkflowsRequest, context: Context
    ) -> workflow_pb2.ListWorkflowsResponse:
        before = messages.read_cursor(request.cursor) or limits.INT63
        found = await self._workflows.find(limits.label("name", request.name), before, _PAGE + 1)
        return workflow_pb2.ListWorkflowsResponse(
            workflows=map(_workflow, found[:_PAGE]),
            next_cursor=str(found[_PAGE - 1].seq) if len(found) > _PAGE else "",
        )

    async def CancelWorkflow(
        self, request: workflow_pb2.CancelWorkflowRequest, context: Context
    ) -> workflow_pb2.CancelWorkflowResponse:
        changed = await self._workflows.cancel(actor_of(context), limits.job_id("id", request.id))
        return workflow_pb2.CancelWorkflowResponse(changed=changed)

    async def RetryWorkflow(
        self, request: workflow_pb2.RetryWorkflowRequest, context: Context
    ) -> workflow_pb2.RetryWorkflowResponse:
        changed = await self._workflows.retry(actor_of(context), limits.job_id("id", request.id))
        return workflow_pb2.RetryWorkflowResponse(changed=changed)

    async def DeleteWorkflow(
        self, request: workflow_pb2.DeleteWorkflowRequest, context: Context
    ) -> workflow_pb2.DeleteWorkflowResponse:
        await self._workflows.delete(actor_of(context), limits.job_id("id", request.id))
        return workflow_pb2.DeleteWorkflowResponse()


async def _read_workflow(
    requests: AsyncIterator[workflow_pb2.EnqueueWorkflowRequest], clock: Clock
) -> tuple[str, str, list[NewJob]]:
    workflow_id = name = ""
    steps: dict[str, NewJob] = {}
    parents = size = 0
    now = clock.now()
    async for request in requests:
        workflow_id = workflow_id or limits.job_id("id", request.id)
        name = name or limits.required_label("name", request.name)
        for message in request.steps:
            step = job_messages.read_job(message, now, workflow_id, clock.at)
            if step.unique_key:
                raise invalid("steps.unique_key", step.unique_key, "empty in a workflow")
            if steps.setdefault(step.id, step) is not step:
                raise invalid("steps.id", step.id, "used only once")
            parents += len(step.parents)
        size += request.ByteSize()
        for unit, amount, limit in (
            ("steps", len(steps), _STEPS),
            ("parents", parents, _PARENTS),
            ("bytes", size, _BYTES),
        ):
            if amount > limit:
                raise too_large("the workflow", amount, limit, unit, "split it")
        if request.complete:
            limits.integer("the number of steps", len(steps), 1, _STEPS)
            return workflow_id, name, list(steps.values())
    raise violation("complete", "the stream ended before a message with complete set")


def _workflow(workflow: Workflow) -> workflow_pb2.Workflow:
    status = graphs.status(workflow)
    message = workflow_pb2.Workflow(
        id=workflow.id,
        name=workflow.name,
        status=workflow_pb2.WorkflowStatus.Value(f"WORKFLOW_STATUS_{status.upper()}"),
        enqueued_at=workflow.enqueued_at,
        ended_at=0 if status == "running" else workflow.last_ended_at or 0,
    )
    for state, count in workflow.steps.items():
        setattr(message, state, count)
    return message
