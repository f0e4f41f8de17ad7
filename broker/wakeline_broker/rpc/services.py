"""Wakeline's calls, ready for a gRPC server or for a caller in the same process."""

from typing import Any

import grpc

from wakeline.v1 import (
    admin_pb2,
    job_pb2,
    observer_pb2,
    queue_pb2,
    schedule_pb2,
    worker_pb2,
    workflow_pb2,
)
from wakeline_broker.rpc.admin import AdminService
from wakeline_broker.rpc.guard import Guard
from wakeline_broker.rpc.jobs import JobService
from wakeline_broker.rpc.observers import ObserverService
from wakeline_broker.rpc.queues import QueueService
from wakeline_broker.rpc.resends import answer_actions_once
from wakeline_broker.rpc.routing import route
from wakeline_broker.rpc.schedules import ScheduleService
from wakeline_broker.rpc.streams import Streams
from wakeline_broker.rpc.workers import WorkerService
from wakeline_broker.rpc.workflows import WorkflowService
from wakeline_broker.shell.broker import Broker

SERVICES = [
    service
    for module in (
        job_pb2,
        worker_pb2,
        observer_pb2,
        admin_pb2,
        queue_pb2,
        schedule_pb2,
        workflow_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
]


def handlers(
    broker: Broker, streams: Streams, guard: Guard | None = None
) -> dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]:
    """By the service's full name, and then by the call's."""
    servicers = (
        JobService(broker, streams),
        WorkerService(broker, streams),
        ObserverService(broker, streams),
        AdminService(broker),
        QueueService(broker),
        ScheduleService(broker),
        WorkflowService(broker, streams),
    )
    for service, servicer in zip(SERVICES, servicers, strict=True):
        answer_actions_once(service, servicer, broker.runtime.resends)
    return {
        service.full_name: route(service, servicer, broker.runtime.intake, guard)
        for service, servicer in zip(SERVICES, servicers, strict=True)
    }
