"""All the streams that one worker holds open to its broker, and how they are faring."""

import logging
from collections.abc import Sequence
from typing import Any

from wakeline.v1.worker_pb2 import Hello
from wakeline.worker.observing.observers import Consumer
from wakeline.worker.running.dispatch import Dispatcher
from wakeline.worker.session.claims import Claims, ImmediateClaims
from wakeline.worker.session.connection import WorkerConnection
from wakeline.worker.session.heartbeats import Heartbeats
from wakeline.worker.session.journal_stream import JournalStream
from wakeline.worker.session.reports import Reports
from wakeline.worker.session.shared_ledger import SharedLedger
from wakeline.worker.session.stream import Stream

log = logging.getLogger("wakeline.worker")


class WorkerStreams:
    def __init__(
        self,
        connection: WorkerConnection,
        shared: SharedLedger,
        dispatcher: Dispatcher,
        consumers: Sequence[Consumer],
        hello: Hello,
        burst: bool,
    ) -> None:
        self.consumers = consumers
        self.claims = (ImmediateClaims if burst else Claims)(connection, shared, dispatcher, hello)
        self.has_jobs = bool(hello.jobs)
        self._connection = connection
        job_streams: list[Stream[Any, Any]] = []
        # The streams that the broker answers at once.
        self._greeted: list[Stream[Any, Any]] = [*consumers]
        if self.has_jobs:
            job_streams = [
                Heartbeats(connection, shared, dispatcher),
                Reports(connection, shared, dispatcher, self.claims.hang_up),
                self.claims,
            ]
            self._greeted.append(self.claims)
        self._vital = [*consumers, *job_streams]
        # Without jobs, the Claim stream only shows the worker and its schedules to operators. The
        # worker does not depend on it, since its token may allow no more than observing.
        self._for_jobs = job_streams if self.has_jobs or burst else [self.claims]
        self._all = [
            *consumers,
            *self._for_jobs,
            JournalStream(connection, shared, hello.concurrency),
        ]

    @property
    def connected(self) -> bool:
        return all(stream.connected for stream in self._greeted)

    @property
    def problem(self) -> str:
        """Why they are not connected, if that is known."""
        broken = (stream.problem for stream in self._greeted if not stream.connected)
        return next(filter(None, broken), "")

    @property
    def error(self) -> Exception | None:
        """Why they never will be."""
        return next((stream.error for stream in self._vital if stream.error), None)

    def start_observing(self) -> None:
        for consumer in self.consumers:
            consumer.start()

    def start_claiming(self) -> None:
        for stream in self._for_jobs:
            stream.start()

    def give_up_silent(self, now: float) -> None:
        if silent := [stream for stream in self._all if stream.is_silent(now)]:
            if not self._connection.stream_timeouts.went_silent_recently:
                log.warning("the broker at %s has gone silent; reconnecting", self._connection.url)
            self._connection.stream_timeouts.note_silence()
            for stream in silent:
                stream.give_up()

    def close(self) -> None:
        for stream in self._all:
            stream.close()
