"""Gives attempts their spans, if the application traces."""

from collections.abc import Callable
from typing import Protocol

from wakeline import tracing
from wakeline.v1.worker_pb2 import Lease, Outcome


class Span(Protocol):
    def end(self, outcome: Outcome) -> None: ...


def span_starter() -> Callable[[Lease], Span] | None:
    if not tracing.is_on():
        return None
    from wakeline.tracing.spans import Process

    return Process
