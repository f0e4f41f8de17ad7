"""Wakeline's calls, ready for a gRPC server or for a caller in the same process."""

from typing import Any

import grpc

from wakeline_broker.access import Tokens
from wakeline_broker.rpc import (
    admin,
    jobs,
    journals,
    observers,
    queues,
    schedules,
    workers,
    workflows,
)
from wakeline_broker.rpc.routing import route
from wakeline_broker.rpc.streams import Streams
from wakeline_broker.shell.broker import Broker

SERVICES = {
    service: getattr(module, service.name)
    for module in (jobs, workers, journals, observers, admin, queues, schedules, workflows)
    for service in module.pb.DESCRIPTOR.services_by_name.values()
}
"""Each service of the protocol, with the class of the same name that serves it."""


def handlers(
    broker: Broker, streams: Streams, tokens: Tokens | None = None
) -> dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]:
    """By the service's full name, and then by the call's."""
    return {
        service.full_name: {
            call.name: route(call, servicer, broker, streams, tokens) for call in service.methods
        }
        for service, servicer in SERVICES.items()
    }
