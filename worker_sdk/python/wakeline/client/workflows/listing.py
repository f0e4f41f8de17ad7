"""Listing workflows."""

from collections.abc import Iterator

from wakeline.client.workflows.status import WIRE_STATES, WorkflowStatus
from wakeline.errors import Refused
from wakeline.limits import optional_label
from wakeline.transport.connection import Connected
from wakeline.transport.paging import Listing
from wakeline.v1 import workflow_pb2 as pb


def list_workflows(
    app: Connected, name: str | None, name_contains: str | None, state: str | None
) -> Listing[WorkflowStatus]:
    if state is not None and state not in WIRE_STATES:
        message = f"state is {state!r}; it must be one of {', '.join(WIRE_STATES)}"
        raise Refused(message, field="state")
    request = pb.ListWorkflowsRequest(
        name=optional_label("name", name),
        name_contains=optional_label("name_contains", name_contains),
        status=WIRE_STATES[state] if state else pb.WORKFLOW_STATUS_UNSPECIFIED,
    )

    def matching(page: pb.ListWorkflowsResponse) -> Iterator[WorkflowStatus]:
        """A broker of version 0.1 ignores these two filters."""
        for each in map(WorkflowStatus.from_proto, page.workflows):
            if request.name_contains.lower() in each.name.lower() and state in (None, each.state):
                yield each

    return Listing(app, lambda s: s.workflows.ListWorkflows, request, matching)
