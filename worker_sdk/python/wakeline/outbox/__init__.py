"""Writes in the application's own transaction, and publishes once it has committed."""

from wakeline.outbox.external.errors import DestinationUnavailable, WrongDestination
from wakeline.outbox.jobs.publisher import WakelinePublisher
from wakeline.outbox.memory import MemoryConsumer, MemoryOutbox, MemoryPublisher
from wakeline.outbox.protocols import Consumer, Outbox, Publisher, Row
from wakeline.outbox.relay import Relay
from wakeline.outbox.sql.outbox import SqlOutbox
from wakeline.records.envelope import JOBS_TOPIC, Envelope

__all__ = [
    "JOBS_TOPIC",
    "Consumer",
    "DestinationUnavailable",
    "Envelope",
    "MemoryConsumer",
    "MemoryOutbox",
    "MemoryPublisher",
    "Outbox",
    "Publisher",
    "Relay",
    "Row",
    "SqlOutbox",
    "WakelinePublisher",
    "WrongDestination",
]
