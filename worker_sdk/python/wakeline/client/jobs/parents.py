"""Reads a job's parents and their outputs, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wakeline.codec import decode_plain
from wakeline.errors import JobNotFound, check_not_withheld
from wakeline.records.jobs import State
from wakeline.transport.connection import Connected
from wakeline.transport.paging import Listing
from wakeline.v1.job_pb2 import ListParentsRequest, ListParentsResponse

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, slots=True)
class Parent(Generic[T]):
    """A job that another waits for. `output` is None unless it succeeded.

    One that has been purged has only its id.
    """

    id: str
    name: str | None
    step: str | None
    state: State | None
    output: T | None


def all_parents(app: Connected, child_id: str) -> Listing[Parent[Any]]:
    return list_parents(
        app,
        child_id,
        None,
        lambda page: (read_parent(each, read_output(each, decode_plain)) for each in page.parents),
    )


def list_parents(
    app: Connected,
    child_id: str,
    patience: float | None,
    items: Callable[[ListParentsResponse], Iterator[T]],
) -> Listing[T]:
    return Listing(
        app,
        lambda s: s.jobs.ListParents,
        ListParentsRequest(id=child_id),
        items,
        patience=patience,
        not_found=JobNotFound,
    )


def read_parent(message: ListParentsResponse.Parent, output: Any) -> Parent[Any]:
    state = State.from_proto(message.state) if message.state else None
    return Parent(message.job_id, message.name or None, message.step or None, state, output)


def read_output(
    message: ListParentsResponse.Parent, decode: Callable[[bytes, str, str], Any]
) -> Any:
    if message.state != State.SUCCEEDED.to_proto():
        return None
    check_not_withheld(message.output.content_type)
    return decode(message.output.data, message.output.content_type, message.output.encoding)
