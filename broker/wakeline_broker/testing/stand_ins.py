"""What the SDK talks to in place of a broker, an outbox and a wait."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn, cast

import grpc
from google.protobuf.message import Message

from wakeline import App, JobFailed, JobNotFound, JobStatus, Refused, ResultTimeout, State, stand_in
from wakeline.client.enqueueing.ids import new_ids
from wakeline.client.jobs.failures import latest_failure
from wakeline.client.workflows.status import WorkflowState
from wakeline.outbox import JOBS_TOPIC, Envelope, Outbox, SqlOutbox
from wakeline.outbox.jobs.envelopes import to_job
from wakeline.outbox.sql import transactions
from wakeline.stand_in import Awaited, StandIn
from wakeline.v1.job_pb2 import EnqueueRequest
from wakeline_broker.testing.channel import LocalChannel
from wakeline_broker.testing.driver import Driver
from wakeline_broker.testing.embedded import EmbeddedBroker, Metadata
from wakeline_broker.testing.records import HarnessError
from wakeline_broker.testing.runtime import AppRuntime


@contextmanager
def installed(new: StandIn) -> Iterator[None]:
    previous = stand_in.current
    if isinstance(previous, Connected):
        raise HarnessError("a harness is running already; use one, with app.include(...)")
    stand_in.current = new
    try:
        yield
    finally:
        stand_in.current = previous


class Barred:
    """Keeps a test from a real broker while it has the fixture, but no harness yet."""

    def __init__(self) -> None:
        self.channel = cast(grpc.Channel, LocalChannel(self.refuse))

    def refuse(self, *_: object) -> NoReturn:
        raise HarnessError("no harness is running yet; call wakeline(app) first")

    write = awrite = wait = await_end = refuse


class Connected:
    def __init__(
        self,
        app: App,
        broker: EmbeddedBroker,
        runtime: AppRuntime,
        driver: Driver,
        outbox: Outbox | None,
    ) -> None:
        self.channel = cast(grpc.Channel, LocalChannel(self._ask))
        self._app = app
        self._broker = broker
        self._runtime = runtime
        self._driver = driver
        self._outbox = outbox
        self._written: set[str] = set()

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if self._outbox is not None:
            return self._outbox.write(transaction, self._stamped(envelopes))
        if isinstance(self._app.outbox, SqlOutbox):
            transactions.check(transaction, blocking=True)
        return self._enqueue(self._stamped(envelopes))

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if self._outbox is not None:
            return await self._outbox.awrite(transaction, self._stamped(envelopes))
        if isinstance(self._app.outbox, SqlOutbox):
            transactions.check(transaction, blocking=False)
        return self._enqueue(self._stamped(envelopes))

    def wait(self, kind: Awaited, id: str, seconds: float) -> None:
        if not self._has_ended(kind, id):
            instead = "handle.aresult()" if kind == "job" else "handle.await_end()"
            self._runtime.block(partial(self._run_until_end, kind, id, seconds), instead)
        self._check_end(kind, id, seconds)

    async def await_end(self, kind: Awaited, id: str, seconds: float) -> None:
        if not self._has_ended(kind, id):
            await self._run_until_end(kind, id, seconds)
        self._check_end(kind, id, seconds)

    def _ask(self, method: str, requests: Iterable[Message], metadata: Metadata) -> Any:
        response = self._broker.ask(method, requests, metadata)
        if method.startswith("Cancel"):
            self._driver.jobs.check_running()
        return response

    def _enqueue(self, envelopes: Sequence[Envelope]) -> list[str]:
        for envelope in (each for each in envelopes if each.topic == JOBS_TOPIC):
            request = EnqueueRequest(jobs=[to_job(envelope, "default")])
            for refused in self._broker.ask("Enqueue", [request]).refused:
                raise Refused(refused.refusal.message, field=refused.refusal.field)
        return [envelope.id for envelope in envelopes]

    def _stamped(self, envelopes: Sequence[Envelope]) -> list[Envelope]:
        """A delay counts from an envelope's time."""
        now = datetime.fromtimestamp(self._broker.now, UTC)
        stamped = [replace(e, id=id, time=now) for e, id in zip(envelopes, new_ids(), strict=False)]
        self._written.update(each.headers.get("job_id", each.id) for each in stamped)
        return stamped

    async def _run_until_end(self, kind: Awaited, id: str, seconds: float) -> None:
        status = self._status(id) if kind == "job" else None
        ended = partial(self._has_ended, kind, id)
        await self._driver.run(self._broker.now + seconds, ended, status.name if status else "")

    def _has_ended(self, kind: Awaited, id: str) -> bool:
        if kind == "workflow":
            return self._app.workflow_handle(id).status().state is not WorkflowState.RUNNING
        return (status := self._status(id)) is not None and status.state.terminal

    def _status(self, job_id: str) -> JobStatus | None:
        """None for a job that may yet come from the outbox."""
        try:
            return self._app.handle(job_id).status()
        except JobNotFound:
            if job_id in self._written:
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
