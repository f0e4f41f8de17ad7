"""Describes a transition as a CloudEvent 1.0, in the structured JSON format."""

import uuid

import msgspec

from wakeline.records.envelope import Envelope
from wakeline.records.jobs import Transition

CONTENT_TYPE = "application/cloudevents+json"

_NAMESPACE = uuid.UUID("6f1d3c52-8a0e-4b7f-9d24-5c7be0a1f3d9")


def to_envelope(transition: Transition, topic: str, source: str) -> Envelope:
    """The same transition always gets the same id, on which a receiver can deduplicate."""
    id = str(uuid.uuid5(_NAMESPACE, f"{transition.job_id}/{transition.position}"))
    type = f"wakeline.job.{transition.state}"
    failure = transition.failure
    event = {
        "specversion": "1.0",
        "id": id,
        "source": source,
        "type": type,
        "subject": transition.job_id,
        "time": transition.time,
        "partitionkey": transition.job_id,
        "sequence": f"{transition.position:020}",
        "datacontenttype": "application/json",
        "data": {
            "position": transition.position,
            "job_id": transition.job_id,
            "name": transition.name,
            "queue": transition.queue,
            "key": transition.key,
            "state": transition.state,
            "attempt": transition.attempt,
            "reason": transition.reason,
            "failure": failure and {"type": failure.type, "message": failure.message},
        },
    }
    return Envelope(
        topic=topic,
        type=type,
        payload=msgspec.json.encode(event),
        key=transition.job_id,
        content_type=CONTENT_TYPE,
        id=id,
        time=transition.time,
    )
