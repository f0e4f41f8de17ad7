"""A workflow as a plain value."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from wakeline.records.jobs import State
from wakeline.records.reading import read_fields
from wakeline.v1 import workflow_pb2


class WorkflowState(StrEnum):
    """Running until every step has ended. A failed step then outranks a cancelled one."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    """One that a newer broker has. The workflow has ended if it has an `ended_at`."""


WIRE_STATES: dict[str, workflow_pb2.WorkflowStatus.ValueType] = {
    state: workflow_pb2.WorkflowStatus.Value(f"WORKFLOW_STATUS_{state.name}")
    for state in WorkflowState
    if state is not WorkflowState.UNKNOWN
}
_STATES = {number: WorkflowState(state) for state, number in WIRE_STATES.items()}


@dataclass(frozen=True, slots=True)
class WorkflowStatus:
    """A workflow as it stands. `counts` has the number of its steps in every state."""

    id: str
    name: str
    state: WorkflowState
    enqueued_at: datetime
    ended_at: datetime | None
    counts: Mapping[State, int]

    @classmethod
    def from_proto(cls, workflow: workflow_pb2.Workflow) -> Self:
        return read_fields(
            cls,
            workflow,
            state=_STATES.get(workflow.status, WorkflowState.UNKNOWN),
            counts={state: getattr(workflow, state.value) for state in State},
        )
