"""The trends capability: how many attempts ended, and how long they took, in buckets of time.

The broker chooses the buckets, and adds up the wider ones itself. The store only adds and sums.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct


class Bucket(NamedTuple):
    step: int
    """Its length in seconds."""
    queue: str
    """Empty in a bucket that counts every queue."""
    name: str
    """Empty in a bucket that counts every name."""
    start: int
    """A multiple of `step`."""


class Activity(Struct, gc=False):
    """What happened in a bucket. Times are in seconds."""

    succeeded: int = 0
    failed: int = 0
    waits: int = 0
    waited: float = 0.0
    longest_wait: float = 0.0
    runs: int = 0
    ran: float = 0.0
    longest_run: float = 0.0

    def add(self, other: "Activity") -> None:
        self.succeeded += other.succeeded
        self.failed += other.failed
        self.waits += other.waits
        self.waited += other.waited
        self.runs += other.runs
        self.ran += other.ran
        if other.longest_wait > self.longest_wait:
            self.longest_wait = other.longest_wait
        if other.longest_run > self.longest_run:
            self.longest_run = other.longest_run


@runtime_checkable
class Trends(Protocol):
    """Without it, the dashboard has no charts. It works under every history policy."""

    async def add_activity(
        self, writer: str, number: int, activity: Mapping[Bucket, Activity], now: float
    ) -> None:
        """Add each to its bucket as `Activity.add` does, all in one commit.

        A writer numbers its calls from 1, and repeats one whose answer it missed. Do nothing if it
        has committed this number or a higher one. A writer may be forgotten after 30 idle days.
        """

    async def activity(
        self, step: int, queues: Collection[str], name: str, since: int
    ) -> dict[int, Activity]:
        """The buckets of these distinct queues, summed by their start, from `since` onwards.

        An empty queue or name matches only itself.
        """

    async def trim_activity(self, step: int, older_than: float, limit: int) -> int:
        """Delete up to `limit` buckets of this step that start earlier, and count them."""
