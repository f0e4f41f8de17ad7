"""Reads a job's parents and their outputs, a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

from wakeline.errors import JobNotFound, check_not_withheld
from wakeline.records.jobs import State
from wakeline.transport.connection import Connected
from wakeline.transport.paging import Listing
from wakeline.v1.job_pb2 import ListParentsRequest, ListParentsResponse
from wakeline.v1.types_pb2 import Content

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


def list_parents(
    app: Connected,
    child_id: str,
    read: Callable[[ListParentsResponse.Parent], Iterable[T]],
    patience: float | None = None,
) -> Listing[T]:
    """`read` gives the item for a parent, or none to leave it out."""
    return Listing(
        app,
        lambda s: s.jobs.ListParents,
        ListParentsRequest(id=child_id),
        lambda page: chain.from_iterable(map(read, page.parents)),
        patience=patience,
        not_found=JobNotFound,
    )


def read_parent(
    message: ListParentsResponse.Parent, decode: Callable[[bytes, str, str], T]
) -> Parent[T]:
    state = State.from_proto(message.state) if message.state else None
    output = read_output(message.output, decode) if state is State.SUCCEEDED else None
    return Parent(message.job_id, message.name or None, message.step or None, state, output)


def read_output(output: Content, decode: Callable[[bytes, str, str], T]) -> T:
    check_not_withheld(output.content_type)
    return decode(output.data, output.content_type, output.encoding)
