"""What travels from a transaction to a consumer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

JOBS_TOPIC = "wakeline.jobs"


@dataclass(frozen=True, slots=True, kw_only=True)
class Envelope:
    """A payload, and what is needed to route and to read it.

    Envelopes with the same `topic` and `key` are published in order. An empty key asks for no
    order. `id` is a UUID, which the outbox assigns if it is empty, and stays the same when an
    envelope is published again. `encoding` names the compressor, and is empty for none.
    """

    topic: str
    type: str
    payload: bytes
    key: str = ""
    content_type: str = "application/json"
    encoding: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    id: str = ""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
