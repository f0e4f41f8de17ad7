"""Queues, workers, observers, errors and the audit log as an operator sees them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from wakeline.records.jobs import Failure, JobFinder, LostRange, State, Transition, instant
from wakeline.records.queues import Limits
from wakeline.v1 import admin_pb2, queue_pb2


@dataclass(frozen=True, slots=True)
class QueueSettings:
    """What governs a queue. The `limits` in force are those declared, under the override."""

    limits: Limits
    declared: Limits
    override: Limits
    paused: bool
    paused_until: datetime | None

    @classmethod
    def from_proto(cls, settings: queue_pb2.QueueSettings) -> Self:
        return cls(
            limits=Limits.from_proto(settings.limits),
            declared=Limits.from_proto(settings.declared),
            override=Limits.from_proto(settings.override),
            paused=settings.paused,
            paused_until=instant(settings.paused_until),
        )


@dataclass(frozen=True, slots=True)
class QueueStatus:
    """How many retained jobs a queue has in each state, and which names no live worker takes."""

    name: str
    counts: dict[State, int]
    names_without_worker: tuple[str, ...]
    settings: QueueSettings
    oldest_due_at: datetime | None
    """When the job that has waited longest became due."""

    @classmethod
    def from_proto(cls, queue: queue_pb2.Queue) -> Self:
        counts = {state: getattr(queue, state) for state in State}
        settings = QueueSettings.from_proto(queue.settings)
        oldest = instant(queue.oldest_due_at)
        return cls(queue.name, counts, tuple(queue.names_without_worker), settings, oldest)


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """A live worker. Empty `queues` means every queue."""

    id: str
    names: tuple[str, ...]
    queues: tuple[str, ...]
    concurrency: int
    leases: int
    connected_at: datetime

    @classmethod
    def from_proto(cls, worker: admin_pb2.Worker) -> Self:
        return cls(
            id=worker.id,
            names=tuple(worker.names),
            queues=tuple(worker.queues),
            concurrency=worker.concurrency,
            leases=worker.leases,
            connected_at=datetime.fromtimestamp(worker.connected_at, UTC),
        )


@dataclass(frozen=True, slots=True)
class ObserverStatus:
    """A named observer. `lag` counts the transitions after its position, matching or not."""

    id: str
    states: tuple[State, ...]
    name: str | None
    queue: str | None
    position: int
    lag: int
    consumer_id: str | None
    failures: int
    dead_deliveries: int
    lost: LostRange | None

    @classmethod
    def from_proto(cls, observer: admin_pb2.Observer) -> Self:
        lost = LostRange.from_proto(observer.lost)
        return cls(
            id=observer.id,
            states=tuple(map(State.from_proto, observer.filter.states)),
            name=observer.filter.name or None,
            queue=observer.filter.queue or None,
            position=observer.position,
            lag=observer.lag,
            consumer_id=observer.consumer_id or None,
            failures=observer.failures,
            dead_deliveries=observer.dead_deliveries,
            lost=lost if observer.HasField("lost") else None,
        )


@dataclass(frozen=True, slots=True)
class DeadDelivery:
    """A transition that an observer gave up on, with the observer's last error."""

    transition: Transition
    failure: Failure
    failed_at: datetime
    replaying: bool

    @classmethod
    def from_proto(cls, delivery: admin_pb2.DeadDelivery, app: JobFinder) -> Self:
        return cls(
            transition=Transition.from_proto(delivery.transition, app),
            failure=Failure.from_proto(delivery.failure),
            failed_at=datetime.fromtimestamp(delivery.failed_at, UTC),
            replaying=delivery.replaying,
        )


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """Dead-lettered and quarantined jobs that failed alike. The example is the newest."""

    name: str
    error: str
    jobs: int
    example_job_id: str
    example_ended_at: datetime | None

    @classmethod
    def from_proto(cls, group: admin_pb2.ErrorGroup) -> Self:
        ended_at = instant(group.example_ended_at)
        return cls(group.name, group.error, group.jobs, group.example_job_id, ended_at)


@dataclass(frozen=True, slots=True)
class AuditRecord:
    """One committed action of an operator."""

    time: datetime
    actor: str
    action: str
    target: str
    detail: str
    count: int

    @classmethod
    def from_proto(cls, record: admin_pb2.AuditRecord) -> Self:
        time = datetime.fromtimestamp(record.time, UTC)
        return cls(time, record.actor, record.action, record.target, record.detail, record.count)
