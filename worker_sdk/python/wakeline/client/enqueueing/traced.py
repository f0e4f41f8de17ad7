"""Puts an enqueue in a span, and that span's context on its jobs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from wakeline import tracing
from wakeline.client.enqueueing.enqueue import Call
from wakeline.v1.job_pb2 import NewJob

if TYPE_CHECKING:
    from wakeline.tracing.spans import Send

T = TypeVar("T")

_FRAMING_BYTES = 32


def calls(given: Iterable[Call[T]]) -> AbstractContextManager[Iterable[Call[T]]]:
    """Gives the calls to send in their place. They are still read lazily."""
    return _calls(given) if tracing.is_on() else nullcontext(given)


@contextmanager
def steps(jobs: Iterable[NewJob]) -> Iterator[None]:
    if not tracing.is_on():
        yield
        return
    from wakeline.tracing.spans import sending

    with sending() as send:
        for job in jobs:
            send.note(job.queue, job.name)
            job.ClearField("headers")
            job.headers.update(send.headers)
        yield


@contextmanager
def _calls(given: Iterable[Call[T]]) -> Iterator[Iterable[Call[T]]]:
    from wakeline.tracing.spans import sending

    with sending() as send:
        yield _stamped(given, send)


def _stamped(given: Iterable[Call[T]], send: Send) -> Iterator[Call[T]]:
    size = sum(len(value) + _FRAMING_BYTES for value in send.headers.values())
    plain = stamped = None
    for call in given:
        if not isinstance(call, Call):
            yield call  # For the enqueue to refuse.
            continue
        if stamped is None or call.template is not plain:
            plain = call.template
            fields = {**plain.fields, "headers": send.headers}
            stamped = replace(plain, fields=fields, size=plain.size + size)
        send.note(stamped.fields["queue"], stamped.name)
        yield Call(stamped, call.payload, call.decode_output)
