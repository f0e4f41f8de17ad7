"""The documented limits, written out here so that a slip in the broker's own cannot hide."""

import math
import unicodedata
import uuid

from google.protobuf.message import Message

_YEARS_100 = 100 * 365.25 * 86400
_YEAR_10000 = 253_402_300_800
_TRACE = {"traceparent", "tracestate"}


def _label(text):
    return len(text.encode()) <= 255 and all(unicodedata.category(c) != "Cc" for c in text)


def _required(text):
    return text and _label(text)


def _id(text):
    return not text or str(uuid.UUID(text)) == text


def _size(*texts):
    return len("".join(texts).encode())


# By "Message.field", or by the field's name in any message. A rule for a message takes its name.
_RULES = {
    **dict.fromkeys(["name", "queue", "key", "step", "content_type", "encoding"], _label),
    **dict.fromkeys(["worker_id", "consumer_id", "schedule_id", "cron", "timezone"], _label),
    **dict.fromkeys(["tags", "names", "queues", "names_without_worker", "actor"], _required),
    **dict.fromkeys(["Job.name", "Job.queue", "Queue.name", "Workflow.name"], _required),
    **dict.fromkeys(["Worker.id", "Observer.id", "ScheduleDeclaration.id"], _required),
    **dict.fromkeys(["id", "job_id", "workflow_id", "last_job_id", "example_job_id"], _id),
    **dict.fromkeys(["data", "Lease.payload"], lambda data: len(data) <= 2 * 1024 * 1024),
    **dict.fromkeys(["timeout_seconds", "every_seconds", "per_seconds"], lambda s: s <= _YEARS_100),
    **dict.fromkeys(["Limits.concurrency", "per_key", "Rate.count", "burst"], lambda n: n <= 10**9),
    "JournalAnswer.id": lambda id: id >= 0,
    "priority": lambda priority: -1000 <= priority <= 1000,
    "Job": lambda job: job.id and job.state and len(set(job.tags)) == len(job.tags) <= 32,
    "Failure": lambda each: _size(each.type, each.message, each.traceback) <= 16 * 1024,
    "Progress": lambda each: each.fraction <= 1 and _size(each.message) <= 1024,
    "Origin": lambda origin: (
        len(set(origin.headers) - _TRACE) <= 16
        and all(
            _size(*names, *map(origin.headers.get, names)) <= 1024
            for names in (set(origin.headers) - _TRACE, set(origin.headers) & _TRACE)
        )
        and all(map(_required, origin.headers))
        and all(map(_label, "".join(origin.headers.values())))
    ),
}


def check(message):
    kind = message.DESCRIPTOR
    assert kind.name not in _RULES or _RULES[kind.name](message), f"not a valid {kind.name}"
    for field in kind.fields:
        held = getattr(message, field.name)
        if isinstance(held, Message):
            values = [held] if message.HasField(field.name) else []
        elif hasattr(held, "values"):
            values = held.values()
        else:
            values = held if hasattr(held, "extend") else [held]
        for value in values:
            if isinstance(value, Message):
                check(value)
            else:
                assert _fits(field, value), f"{field.full_name} is {value!r:.300}"


def _fits(field, value):
    if field.enum_type:
        return value in field.enum_type.values_by_number
    if isinstance(value, float) and not (math.isfinite(value) and 0 <= value < _YEAR_10000):
        return False
    if isinstance(value, str) and "\0" in value:
        return False
    rule = _RULES.get(f"{field.containing_type.name}.{field.name}") or _RULES.get(field.name)
    return rule is None or rule(value)
