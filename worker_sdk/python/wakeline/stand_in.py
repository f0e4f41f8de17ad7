"""Lets a test harness take the broker's place, for every app in this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    import grpc

    from wakeline.records.envelope import Envelope

Awaited: TypeAlias = Literal["job", "workflow"]


class StandIn(Protocol):
    @property
    def channel(self) -> grpc.Channel:
        """Carries every call, whatever its address."""

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        """Takes the place of the app's outbox."""

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]: ...

    def wait(self, kind: Awaited, id: str, seconds: float) -> None:
        """Returns once the job or the workflow has ended. Raises if it does not."""

    async def await_end(self, kind: Awaited, id: str, seconds: float) -> None: ...


current: StandIn | None = None
