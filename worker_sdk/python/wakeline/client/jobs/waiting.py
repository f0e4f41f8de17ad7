"""Waits for a job to end, by long polls that outlast a restart of the broker."""

import asyncio
import math
import time
from datetime import timedelta

from wakeline import stand_in
from wakeline.client.jobs.endings import latest_failure
from wakeline.client.jobs.shared_waits import Waiter
from wakeline.errors import BrokerUnavailable, JobNotFound, ResultTimeout, to_seconds
from wakeline.records.jobs import JobStatus, State
from wakeline.transport.backoff import Patience
from wakeline.transport.connection import Connection, Rpc
from wakeline.v1.job_pb2 import WaitJobRequest, WaitJobResponse

_LONGEST_POLL = 10.0
_POLL_TIMEOUT = 15.0
# How long past the caller's timeout the broker's last answer may take.
_ANSWER_TIME = 2.0
# How long a wait without a timeout looks for a job that may have been rolled back.
_RELAY_TIME = 60.0


def wait_for_end(
    connection: Connection, job_id: str, timeout: float | timedelta | None, expected: bool = False
) -> WaitJobResponse:
    wait = _Wait(connection, job_id, timeout)
    if stand_in.current:
        stand_in.current.wait("job", job_id, wait.timeout)
    with Waiter(connection, job_id, None) as waiter:
        while True:
            try:
                if wait.has_ended(response := wait.poll().result()):
                    return response
                waiter.rest(wait.rest_until())
            except BrokerUnavailable as error:
                time.sleep(wait.delay_after(error))
            except JobNotFound as error:
                time.sleep(wait.delay_for_relay(error, expected))


async def await_end(
    connection: Connection, job_id: str, timeout: float | timedelta | None, expected: bool = False
) -> WaitJobResponse:
    wait = _Wait(connection, job_id, timeout)
    if stand_in.current:
        await stand_in.current.await_end("job", job_id, wait.timeout)
    with Waiter(connection, job_id, asyncio.get_running_loop()) as waiter:
        while True:
            try:
                if wait.has_ended(response := await wait.poll().aresult()):
                    return response
                await waiter.arest(wait.rest_until())
            except BrokerUnavailable as error:
                await asyncio.sleep(wait.delay_after(error))
            except JobNotFound as error:
                await asyncio.sleep(wait.delay_for_relay(error, expected))


class _Wait:
    def __init__(
        self, connection: Connection, job_id: str, timeout: float | timedelta | None
    ) -> None:
        self._connection = connection
        self._job_id = job_id
        self.timeout = math.inf if timeout is None else to_seconds("timeout", timeout)
        self._deadline = time.monotonic() + self.timeout
        self._polled_at = 0.0
        self._relay = Patience(_RELAY_TIME if timeout is None else math.inf)
        # An address that has never answered is more likely wrong than restarting.
        self._patience = Patience(math.inf if connection.has_answered else connection.patience)

    def poll(self) -> Rpc[WaitJobResponse]:
        left, self._polled_at = self._left(), time.monotonic()
        return self._connection.rpc(
            lambda stubs: stubs.jobs.WaitJob,
            WaitJobRequest(id=self._job_id, wait_seconds=min(left, _LONGEST_POLL)),
            patience=0,
            timeout=min(left + _ANSWER_TIME, _POLL_TIMEOUT),
            not_found=JobNotFound,
        )

    def has_ended(self, response: WaitJobResponse) -> bool:
        state = State.from_proto(response.job.state)
        ended = bool(response.job.ended_at) if state is State.UNKNOWN else state.terminal
        if not ended and not self._left():
            message = f"job {self._job_id} is still {state} after {self.timeout:g} s"
            raise ResultTimeout(message + latest_failure(JobStatus.from_proto(response.job)))
        self._patience = Patience(math.inf)
        return ended

    def rest_until(self) -> float:
        """A poll that came back early was for a job in the outbox, which no watch would find."""
        return self._deadline if time.monotonic() - self._polled_at > _LONGEST_POLL / 2 else 0.0

    def delay_after(self, error: BrokerUnavailable) -> float:
        if not self._left():
            message = f"no result from job {self._job_id} after {self.timeout:g} s: {error}"
            raise ResultTimeout(message) from error
        if (delay := self._patience.next_delay()) is None:
            raise error
        return min(delay, self._left())

    def delay_for_relay(self, error: JobNotFound, expected: bool) -> float:
        if not expected:
            raise error
        self._patience = Patience(math.inf)
        absent = (
            f"job {self._job_id} is not at the broker: its transaction is open or was rolled "
            "back, no relay took its row, its unique_key was held, or it was purged"
        )
        if not self._left():
            raise ResultTimeout(f"after {self.timeout:g} s, {absent}") from None
        if (delay := self._relay.next_delay()) is None:
            raise JobNotFound(absent) from None
        return min(delay, self._left())

    def _left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)
