"""Waits for a workflow to end, by polls that outlast a restart of the broker."""

import asyncio
import math
import time
from datetime import timedelta

from wakeline import stand_in
from wakeline.client.connection import ATTEMPT_TIMEOUT, Backoff, Connection, Rpc
from wakeline.errors import BrokerUnavailable, ResultTimeout, to_seconds
from wakeline.v1.workflow_pb2 import GetWorkflowRequest, GetWorkflowResponse
from wakeline.workflows.status import WorkflowState, WorkflowStatus

# How long past the caller's timeout the broker's last answer may take.
_ANSWER_TIME = 2.0


class Wait:
    def __init__(
        self, connection: Connection, workflow_id: str, timeout: float | timedelta | None
    ) -> None:
        self._connection = connection
        self._id = workflow_id
        self._timeout = math.inf if timeout is None else to_seconds("timeout", timeout)
        self._deadline = time.monotonic() + self._timeout
        self._pace = Backoff(self._timeout)

    def result(self) -> WorkflowStatus:
        if stand_in.current:
            stand_in.current.wait("workflow", self._id, self._timeout)
        while True:
            try:
                status = WorkflowStatus.from_proto(self._poll().result().workflow)
            except BrokerUnavailable as error:
                time.sleep(self._delay(error))
                continue
            if _has_ended(status):
                return status
            time.sleep(self._delay())

    async def aresult(self) -> WorkflowStatus:
        if stand_in.current:
            await stand_in.current.await_end("workflow", self._id, self._timeout)
        while True:
            try:
                status = WorkflowStatus.from_proto((await self._poll().aresult()).workflow)
            except BrokerUnavailable as error:
                await asyncio.sleep(self._delay(error))
                continue
            if _has_ended(status):
                return status
            await asyncio.sleep(self._delay())

    def _poll(self) -> Rpc[GetWorkflowResponse]:
        left = max(self._deadline - time.monotonic(), 0)
        return self._connection.rpc(
            lambda stubs: stubs.workflows.GetWorkflow,
            GetWorkflowRequest(id=self._id),
            patience=min(left, self._connection.patience),
            timeout=min(left + _ANSWER_TIME, ATTEMPT_TIMEOUT),
        )

    def _delay(self, outage: BrokerUnavailable | None = None) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            cause = f": {outage}" if outage else ""
            message = f"workflow {self._id} has not ended after {self._timeout:g} s{cause}"
            raise ResultTimeout(message) from outage
        # An address that has never answered is more likely wrong than restarting.
        if outage and not self._connection.has_answered:
            raise outage
        return min(self._pace.next_delay() or 0, left)


def _has_ended(status: WorkflowStatus) -> bool:
    if status.state is WorkflowState.UNKNOWN:
        return status.ended_at is not None
    return status.state is not WorkflowState.RUNNING
