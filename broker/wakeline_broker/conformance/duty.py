"""What the kit knows of each duty."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from wakeline_broker.conformance.sandbox import Sandbox


@dataclass(frozen=True)
class Duty:
    summary: str
    check: Callable[[Sandbox], Awaitable[None]]
    lease: float = 2
    ends_the_worker: bool = False
    needs_journals: bool = False
