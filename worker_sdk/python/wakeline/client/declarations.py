"""Tells the broker of an app's queues and schedules."""

from wakeline.declarations.definitions import Registry
from wakeline.transport.batching import split
from wakeline.transport.connection import Connection
from wakeline.v1.queue_pb2 import DeclareQueuesRequest
from wakeline.v1.schedule_pb2 import DeclareSchedulesRequest

_QUEUES_PER_CALL = 1_000


def declare(connection: Connection, registry: Registry) -> None:
    """Queues go first, so that no tick's job starts without its limits."""
    queues = [(name, limits.to_proto()) for name, limits in registry.queues.items()]
    for start in range(0, len(queues), _QUEUES_PER_CALL):
        request = DeclareQueuesRequest(queues=dict(queues[start : start + _QUEUES_PER_CALL]))
        connection.rpc(lambda stubs: stubs.queues.DeclareQueues, request).result()
    for schedules in split(registry.schedules.values(), lambda schedule: schedule.ByteSize()):
        batch = DeclareSchedulesRequest(schedules=schedules)
        connection.rpc(lambda stubs: stubs.schedules.DeclareSchedules, batch).result()
