"""Live output: the items that a job emits while it runs, kept in order for as long as the job."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from wakeline_broker.contract.jobs import Content, State
from wakeline_broker.contract.journals import Fence


class Emission(Struct, frozen=True):
    fence: Fence
    sent: int
    """How many items the attempt has emitted before these."""
    items: Sequence[Content]


class Emitted(Enum):
    STORED = auto()
    """Now, or by an earlier copy."""
    LOST = auto()
    """The lease failed its fence."""
    GAP = auto()
    """Some of the attempt's earlier items are not stored."""
    TOO_MANY_ITEMS = auto()
    TOO_MANY_BYTES = auto()


class OutputItem(Struct, frozen=True, gc=False):
    position: int
    """From 1, without gaps."""
    value: Content
    restarted: bool
    attempt: int
    time: float


class OutputCursor(NamedTuple):
    seq: int
    after: int


class OutputPage(Struct, frozen=True):
    items: Sequence[OutputItem]
    last: int
    """The position of the job's newest item, or 0."""
    more: bool
    """Whether that lies beyond both the cursor and these items."""
    ended: State | None
    """The state in which the job has ended. Set only if there are no more."""


@runtime_checkable
class LiveOutput(Protocol):
    """Keeps what jobs emit. Without it, emitting and reading are refused."""

    async def append_output(
        self, emissions: Sequence[Emission], max_items: int, max_bytes: int, now: float
    ) -> list[Emitted]:
        """Store each emission whole or not at all, in order, leaving out items that are stored.

        The limits are for all of a job's items, and count the bytes of their data. An attempt's
        first item is `restarted` if the job's previous item is of an attempt that did not end by
        suspending, or if the job has started over since.
        """

    async def read_output(
        self, cursors: Sequence[OutputCursor], max_bytes: int, *, at_least_one: bool
    ) -> list[OutputPage | None]:
        """For each cursor, the next items, or None if its job is gone.

        A page has at most 2,000 items and `max_bytes` of data, and may stop short of that, even
        with none. With `at_least_one` it has one if any follows, and may take up to 2 MiB for that.
        """

    async def trim_output(self) -> bool:
        """Free a bounded part of what deleted jobs emitted. False if nothing was left.

        Deleting a job need not free all of its output in the same commit.
        """
