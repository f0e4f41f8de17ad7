"""Adds to a job's own headers those of the moment: the propagated variables, and the trace.

It happens in the caller's context, before calls are merged or written to an outbox.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from wakeline import tracing
from wakeline.client.enqueueing.enqueue import Call
from wakeline.declarations.propagation import Variables, capture
from wakeline.limits import check_headers
from wakeline.v1.job_pb2 import NewJob

if TYPE_CHECKING:
    from wakeline.tracing.spans import Send

T = TypeVar("T")


def calls(
    given: Iterable[Call[T]], variables: Variables
) -> AbstractContextManager[Iterable[Call[T]]]:
    """Gives the calls to send in their place. They are still read lazily."""
    return _calls(given, variables) if variables or tracing.is_on() else nullcontext(given)


def propagating(given: Iterable[Call[T]], variables: Variables) -> Iterable[Call[T]]:
    """Adds only the variables, for calls that may never be sent."""
    return _stamped(given, variables, None) if variables else given


@contextmanager
def steps(jobs: list[NewJob], variables: Variables) -> Iterator[list[NewJob]]:
    """Gives copies, so that a workflow that is enqueued again keeps nothing of the first time."""
    captured = capture(variables)
    with _span() as send:
        if not (captured or send):
            yield jobs
            return
        stamped = []
        for job in jobs:
            stamped.append(NewJob(headers=combined(job.headers, captured, send)))
            stamped[-1].MergeFrom(job)
            if send:
                send.note(job.queue, job.name)
        yield stamped


def combined(
    own: Mapping[str, str], captured: Mapping[str, str], send: Send | None = None
) -> dict[str, str]:
    """A job's own headers win. A trace has an allowance apart, so it never causes a refusal."""
    headers = {**captured, **own}
    if own and captured:
        check_headers(headers)
    if send and not any(name in own for name in tracing.HEADERS):
        headers |= send.headers
    return headers


def _span() -> AbstractContextManager[Send | None]:
    if not tracing.is_on():
        return nullcontext()
    from wakeline.tracing.spans import sending

    return sending()


@contextmanager
def _calls(given: Iterable[Call[T]], variables: Variables) -> Iterator[Iterable[Call[T]]]:
    with _span() as send:
        yield _stamped(given, variables, send)


def _stamped(
    given: Iterable[Call[T]], variables: Variables, send: Send | None
) -> Iterator[Call[T]]:
    plain = stamped = before = None
    for call in given:
        if not isinstance(call, Call):
            yield call  # For the enqueue to refuse.
            continue
        captured = capture(variables)  # For each call, since a generator may set them as it goes.
        if stamped is None or call.template is not plain or captured != before:
            plain, before = call.template, captured
            stamped = plain.with_headers(combined(plain.fields.get("headers", {}), captured, send))
        if send:
            send.note(stamped.fields["queue"], stamped.name)
        yield Call(stamped, call.payload, call.decode_output)
