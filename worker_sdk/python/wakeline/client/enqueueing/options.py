"""What an enqueue can say about a job besides its arguments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self, TypedDict

from wakeline.client.enqueueing.dependencies import PARENT_BYTES, Parents, count_parents, parent_ids
from wakeline.client.enqueueing.ids import idempotent_id
from wakeline.codec import Codec
from wakeline.errors import Refused, TransactionError, to_seconds
from wakeline.limits import (
    MAX_TAGS,
    check_instant,
    check_integer,
    check_label,
    check_labels,
    check_timeout,
    too_large,
)
from wakeline.records.jobs import Retry
from wakeline.v1 import job_pb2

# A NewJob's id, numbers and framing never take more than this.
_FIXED_BYTES = 256


class InTransaction(TypedDict, total=False):
    transaction: object


class Options(InTransaction, total=False):
    """The keywords of `using`. None restores the default, but is refused for `transaction`."""

    queue: str | None
    delay: float | timedelta | None
    at: datetime | None
    priority: int | None
    key: str | None
    idempotency_key: str | None
    unique_key: str | None
    unique_while: Literal["waiting", "unfinished"] | None
    retry: Retry | None
    timeout: float | timedelta | None
    tags: Iterable[str] | None
    after: Parents | None
    after_end: Parents | None


@dataclass(frozen=True, slots=True)
class Template:
    """A name and its options as the fields of a NewJob, checked once for any number of calls."""

    name: str
    default_queue: str
    fields: dict[str, Any] = field(default_factory=dict)
    size: int = _FIXED_BYTES
    transaction: object = None

    @classmethod
    def of(cls, name: str, queue: str, options: Options, codec: Codec | None = None) -> Self:
        names = {"content_type": codec.content_type, "encoding": codec.encoding} if codec else {}
        return cls(check_label("name", name), queue, names).using(options)

    def using(self, options: Options) -> Self:
        fields = dict(self.fields, name=self.name)
        if options.get("delay") is not None and options.get("at") is not None:
            raise Refused("both delay and at are given; keep one", field="at")
        if "delay" in options or "at" in options:
            fields.pop("delay_seconds", None)
            fields.pop("due_at", None)
        transaction = self.transaction
        for option, value in options.items():
            if option == "transaction":
                transaction = check_transaction(value)
                continue
            if option not in _FIELDS:
                raise TypeError(f"there is no option {option!r}; use {', '.join(_FIELDS)}")
            target, convert = _FIELDS[option]
            if value is None:
                fields.pop(target, None)
            else:
                fields[target] = convert(value)
        if "idempotency_key" in options and "id" in fields:
            fields["id"] = idempotent_id(self.name, fields["id"])
        fields.setdefault("queue", self.default_queue)
        labels = (self.name, fields["queue"], fields.get("key", ""), *fields.get("tags", ()))
        size = _FIXED_BYTES + len("   ".join(labels).encode())
        size += len(fields.get("unique_key", "").encode())
        if "content_type" in fields:
            size += len((fields["content_type"] + fields["encoding"]).encode())
        size += PARENT_BYTES * count_parents(fields)
        return type(self)(self.name, self.default_queue, fields, size, transaction)


def check_transaction(transaction: object) -> object:
    if transaction is None:
        raise TransactionError("transaction is None; give an open connection, or leave it out")
    return transaction


def _tags(tags: Iterable[str]) -> tuple[str, ...]:
    checked = check_labels("tags", tags)
    if len(checked) > MAX_TAGS:
        raise too_large("tags", len(checked), MAX_TAGS, "use fewer", unit="items")
    return checked


def _unique_while(span: str) -> object:
    if span not in ("waiting", "unfinished"):
        message = f"unique_while is {span!r}; use 'waiting' or 'unfinished'"
        raise Refused(message, field="unique_while")
    return job_pb2.UNIQUE_WHILE_UNFINISHED if span == "unfinished" else None


def _retry(retry: Retry) -> object:
    if not isinstance(retry, Retry):
        raise Refused(f"retry is {retry!r}; write Retry(attempts=...)", field="retry")
    return retry.to_proto()


_FIELDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "queue": ("queue", lambda queue: check_label("queue", queue)),
    "delay": ("delay_seconds", lambda delay: to_seconds("delay", delay)),
    "at": ("due_at", lambda at: check_instant("at", at)),
    "priority": ("priority", lambda priority: check_integer("priority", priority, -1000, 1000)),
    "key": ("key", lambda key: check_label("key", key)),
    "idempotency_key": ("id", lambda key: check_label("idempotency_key", key)),
    "unique_key": ("unique_key", lambda key: check_label("unique_key", key)),
    "unique_while": ("unique_while", _unique_while),
    "retry": ("retry", _retry),
    "timeout": ("timeout_seconds", check_timeout),
    "tags": ("tags", _tags),
    "after": ("after", lambda parents: parent_ids("after", parents)),
    "after_end": ("after_end", lambda parents: parent_ids("after_end", parents)),
}
