"""Waits for a workflow to end, by polls that outlast a restart of the broker.

Between polls, a long wait rests on the last unfinished step, which the workflow cannot end before.
"""

import asyncio
import math
import time
from contextlib import suppress
from datetime import timedelta

from wakeline import stand_in
from wakeline.client.jobs.waiting import await_end, wait_for_end
from wakeline.client.workflows.status import WorkflowState, WorkflowStatus
from wakeline.errors import BrokerUnavailable, ResultTimeout, WakelineError, to_seconds
from wakeline.transport.backoff import Patience
from wakeline.transport.connection import ATTEMPT_TIMEOUT, Connection, Rpc
from wakeline.v1 import types_pb2
from wakeline.v1.job_pb2 import JobFilter, ListJobsRequest, ListJobsResponse
from wakeline.v1.workflow_pb2 import GetWorkflowRequest, GetWorkflowResponse

# How long past the caller's timeout the broker's last answer may take.
_ANSWER_TIME = 2.0
_LONG_WAIT = 1.0
_UNFINISHED = (types_pb2.STATE_AWAITING_PARENT, types_pb2.STATE_SCHEDULED, types_pb2.STATE_LEASED)


class Wait:
    def __init__(
        self, connection: Connection, workflow_id: str, timeout: float | timedelta | None
    ) -> None:
        self._connection = connection
        self._id = workflow_id
        self._timeout = math.inf if timeout is None else to_seconds("timeout", timeout)
        self._deadline = time.monotonic() + self._timeout
        self._long_at = time.monotonic() + _LONG_WAIT
        self._pace = Patience(self._timeout)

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
            with suppress(WakelineError):  # The next poll says what it means.
                for step in self._last_step().result().jobs if self._is_long() else ():
                    wait_for_end(self._connection, step.id, self._time_for_step())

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
            with suppress(WakelineError):
                for step in (await self._last_step().aresult()).jobs if self._is_long() else ():
                    await await_end(self._connection, step.id, self._time_for_step())

    def _is_long(self) -> bool:
        return self._long_at <= time.monotonic() < self._deadline

    def _time_for_step(self) -> float | None:
        return None if self._timeout == math.inf else self._left()

    def _left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def _last_step(self) -> Rpc[ListJobsResponse]:
        return self._connection.rpc(
            lambda stubs: stubs.jobs.ListJobs,
            ListJobsRequest(filter=JobFilter(workflow_id=self._id, states=_UNFINISHED), limit=1),
            patience=0,
            timeout=min(self._left() + _ANSWER_TIME, ATTEMPT_TIMEOUT),
        )

    def _poll(self) -> Rpc[GetWorkflowResponse]:
        left = self._left()
        return self._connection.rpc(
            lambda stubs: stubs.workflows.GetWorkflow,
            GetWorkflowRequest(id=self._id),
            patience=min(left, self._connection.patience),
            timeout=min(left + _ANSWER_TIME, ATTEMPT_TIMEOUT),
        )

    def _delay(self, outage: BrokerUnavailable | None = None) -> float:
        if not (left := self._left()):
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
