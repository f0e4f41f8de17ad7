"""Lets a wait for a job or a workflow drive the harness, and says why one cannot end."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from google.protobuf.message import Message

from wakeline import App, Deadlock, JobFailed, JobNotFound, JobStatus, ResultTimeout, State
from wakeline.client.jobs.blocking import ADVICE, running_job
from wakeline.client.jobs.failures import latest_failure
from wakeline.client.workflows.status import WorkflowState
from wakeline.errors import Refused, WakelineError
from wakeline.transport.procedures import Procedure, either
from wakeline.v1.journal_pb2 import StreamOutputRequest, StreamOutputResponse
from wakeline_broker.testing.connection import LocalConnection
from wakeline_broker.testing.driver import Driver
from wakeline_broker.testing.embedded import Metadata
from wakeline_broker.testing.outbox import HarnessOutbox

Awaited = Literal["job", "workflow"]
_HELD_BY_A_HANDLER = ("behind_key", "key_limit", "concurrency_limit")


class DrivingConnection(LocalConnection):
    def __init__(self, app: App, driver: Driver, outbox: HarnessOutbox) -> None:
        super().__init__(self._ask)
        self._app = app
        self._driver = driver
        self._outbox = outbox
        self.read_output = self._read_output

    def before_wait(self, kind: Awaited, id: str, seconds: float) -> Procedure[None]:
        """Returns once the job or the workflow has ended. Raises if it does not."""
        instead = "handle.aresult()" if kind == "job" else "handle.await_end()"
        yield from self._drive(kind, id, self._driver.broker.now + seconds, instead)
        self._check_end(kind, id, seconds)

    def before_waits(
        self, job_ids: Iterable[str], seconds: float, past_errors: bool
    ) -> Procedure[dict[str, WakelineError]]:
        until = self._driver.broker.now + seconds
        errors: dict[str, WakelineError] = {}
        for id in dict.fromkeys(job_ids):
            try:
                self._status(id)
            except (JobNotFound, Refused) as error:
                errors[id] = error
            else:
                # What a handler raises for the test to see is no job's result, and so passes.
                yield from self._drive("job", id, until, "app.aresults(handles)")
                try:
                    self._check_end("job", id, seconds)
                except (JobFailed, ResultTimeout) as error:
                    errors[id] = error
            if not past_errors and (errors or self._is_cancelled(id)):
                break
        return errors

    def _read_output(self, request: StreamOutputRequest) -> Procedure[StreamOutputResponse]:
        """Stops at the first news, before the clock moves on, so a test can answer an item."""
        news = StreamOutputResponse()

        def has_news() -> bool:
            news.Clear()
            if self._status(request.job_id) is not None:
                for response in self._driver.broker.peek("StreamOutput", request):
                    news.MergeFrom(response)
            return bool(news.items or news.ended)

        if not has_news():
            run = partial(self._driver.run, math.inf, has_news)
            instead = "anext(aiter(handle.stream()))`, or `async for"
            yield from either(lambda: self._driver.runtime.block(run, instead), run)
            if not has_news():
                self._check_end("job", request.job_id, math.inf)
        return news

    def _is_cancelled(self, job_id: str) -> bool:
        return (status := self._status(job_id)) is not None and status.state is State.CANCELLED

    def _drive(self, kind: Awaited, id: str, until: float, instead: str) -> Procedure[None]:
        if not self._has_ended(kind, id):
            run = partial(self._run_until_end, kind, id, until)
            yield from either(lambda: self._driver.runtime.block(run, instead), run)

    def _ask(self, method: str, requests: Iterable[Message], metadata: Metadata) -> Any:
        self._outbox.release(open_too=not method.startswith("Enqueue"))
        response = self._driver.broker.ask(method, requests, metadata)
        if method.startswith(("Cancel", "SendSignal")):
            self._driver.jobs.check_running()
        return response

    async def _run_until_end(self, kind: Awaited, id: str, until: float) -> None:
        status = self._status(id) if kind == "job" else None
        ended = partial(self._has_ended, kind, id)
        await self._driver.run(until, ended, status.name if status else "")

    def _has_ended(self, kind: Awaited, id: str) -> bool:
        if kind == "workflow":
            return self._app.workflow_handle(id).status().state is not WorkflowState.RUNNING
        return (status := self._status(id)) is not None and status.state.terminal

    def _status(self, job_id: str) -> JobStatus | None:
        """None for a job that may yet come from the outbox."""
        try:
            return self._app.handle(job_id).status()
        except JobNotFound:
            if job_id in self._outbox.job_ids:
                return None
            raise

    def _check_end(self, kind: Awaited, id: str, seconds: float) -> None:
        late = "cannot end" if seconds == math.inf else f"has not ended after {seconds:g} s"
        if kind == "workflow":
            if not self._has_ended(kind, id):
                steps = self._app.workflow_handle(id).steps(states=[State.SCHEDULED, State.LEASED])
                step = next(iter(steps), None)
                why = f": its step {step.name} {self._why(step.id)}" if step else ""
                raise ResultTimeout(f"workflow {id} {late}{why}")
        elif (status := self._status(id)) is None or not status.state.terminal:
            held = status and status.waiting_for in _HELD_BY_A_HANDLER and running_job.get(None)
            if held and seconds == math.inf:
                raise Deadlock(f"job {id} {late}: it {self._why(id)}; {ADVICE}")
            raise ResultTimeout(f"job {id} {late}: it {self._why(id)}") from self._error(id)
        elif status.state in (State.DEAD_LETTERED, State.QUARANTINED):
            raise JobFailed(status) from self._error(id)

    def _why(self, job_id: str) -> str:
        if (status := self._status(job_id)) is None:
            return "was not relayed: its transaction is open or rolled back, or its unique_key held"
        if status.name not in self._app.registry.jobs:
            return f"has the name {status.name!r}, for which the harness's app has no handler"
        waits = f" ({status.waiting_for})" if status.waiting_for else ""
        return f"is {status.state}{waits}{latest_failure(status)}"

    def _error(self, job_id: str) -> BaseException | None:
        records = reversed(self._driver.jobs.records)
        return next((record.error for record in records if record.job_id == job_id), None)
