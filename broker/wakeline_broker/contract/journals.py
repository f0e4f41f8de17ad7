"""The journals capability: what a job records, the signals that it is sent, and its long waits.

A suspended job is scheduled. It is due when the first of the entries that it waits for can go on,
and has no due time while only a commit can bring that about.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct
from msgspec.structs import replace

from wakeline_broker.contract.audit import Audit
from wakeline_broker.contract.jobs import Content, Failure, Suspension
from wakeline_protocol import bounds

NEVER = 1e300
"""A store may give this where it must name a time for a job that has no due time."""


class Fence(NamedTuple):
    """Names a lease, as `leases.py` explains."""

    seq: int
    attempt: int
    worker_id: str
    stamp: int


class EntryKind(StrEnum):
    RECORD = "record"
    SLEEP = "sleep"
    RECEIVE = "receive"
    GATHER = "gather"
    SPAWN = "spawn"


class EntryState(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


class Entry(Struct, frozen=True, gc=False):
    """One thing that a job has recorded or waits for. Its name and number identify it."""

    position: int
    """Rises from 1 within its journal."""
    name: str
    number: int
    kind: EntryKind
    state: EntryState
    attempt: int
    started_at: float
    ended_at: float | None = None
    until: float | None = None
    """When a sleep ends or a receive times out."""
    after_failure: int = 0
    """The position of the entry whose failure the handler was last given before this one."""
    value: Content | None = None
    failure: Failure | None = None
    subjob_count: int = 0
    subjobs_left: int = 0

    @property
    def size(self) -> int:
        """What it counts against its journal's bytes when it is made."""
        failure = self.failure
        text = failure.type + failure.message + failure.traceback if failure else ""
        return len(text.encode()) + (len(self.value.data) if self.value else 0)

    def at(self, now: float) -> "Entry":
        """The end of a sleep is not written down, so a store always gives it as waiting."""
        if self.kind is EntryKind.SLEEP and self.until is not None and self.until <= now:
            return replace(self, state=EntryState.DONE, ended_at=self.until)
        return self


class Signal(Struct, frozen=True, gc=False):
    position: int
    """Rises from 1 within its job."""
    name: str
    value: Content
    sent_at: float
    received_at: float | None = None
    set_aside: Failure | None = None
    """Why the job could not read it, if it passed over it."""


class JournalLimits(Struct, frozen=True):
    """The most that one job may have."""

    entries: int = bounds.JOURNAL_ENTRIES
    entry_bytes: int = bounds.JOURNAL_BYTES
    signals: int = bounds.SIGNALS
    signal_bytes: int = bounds.SIGNAL_BYTES


class EntryCall(Struct, frozen=True, gc=False):
    """A record, a sleep or a receive."""

    fence: Fence
    entry: Entry
    """What to store if the journal has none with its name and number. The store sets `position`."""
    only_if_last: bool = False
    """Store it only in the last attempt that the job's retry policy allows."""
    offer: int = 0
    """For a receive, the position of the signal that it settles."""
    set_aside: Failure | None = None
    """Why that signal is passed over. None accepts it."""


class Declined(Enum):
    """Why a call changed nothing."""

    LOST = auto()
    """The lease failed its fence."""
    RETRY = auto()
    """The call has `only_if_last`, and the job has attempts left."""
    NO_JOB = auto()
    ENDED = auto()
    TOO_MANY = auto()
    TOO_MANY_BYTES = auto()


class EntryAnswer(Struct, frozen=True, gc=False):
    entry: Entry
    """As it is stored. It may be of another kind than was asked for."""
    is_last_attempt: bool
    offer: Signal | None = None


class JournalPage(Struct, frozen=True):
    entries: list[Entry]
    more: bool
    suspension: Suspension | None = None
    """The job's latest."""


class NewSignal(Struct, frozen=True, gc=False):
    id: str
    job_id: str
    name: str
    value: Content
    audit: Audit | None = None
    """For an operator's signal. It is stored with the signal, or not at all."""


class Signalled(NamedTuple):
    """The job that has a signal now."""

    seq: int
    queue: str
    name: str
    woken: bool
    """Whether it was suspended, and this signal made it due."""
    position: int = 0
    """The signal's, unless it was a repeat."""


class Watched(NamedTuple):
    """How a lease that waits for some of its entries stands."""

    ready_at: dict[int, float]
    """By position, from when each can go on. Those that need a commit for that are left out."""
    receives: dict[str, int]
    """By name, the position of each that is a receive."""
    only_sleeps: bool
    queue: str
    key: str
    limited: bool
    """Whether the lease may count against a limit."""
    timeout_at: float | None


@runtime_checkable
class Journals(Protocol):
    """Without it, journal calls, suspensions and signals are refused.

    A job with entries has `has_journal`, as do its leases. Only a claim that declares its
    `journal_name` takes it, among that claim's other jobs and under the same limits.

    `apply` makes a change that has a `suspension` due when the first of those entries can go on,
    as of that very commit. The claim that ends a suspension spends none of its queue's rate.
    `apply` also keeps a change's `failed_entry`. A requeue then deletes that entry if it failed,
    or every entry if one has it as its `after_failure`. Entries and signals go with their job.
    """

    def journal_name(self, name: str) -> str:
        """What a claim declares in order to take such jobs. Their leases have their own name."""

    async def write_entries(
        self, calls: Sequence[EntryCall], limits: JournalLimits, now: float
    ) -> list[EntryAnswer | Declined]:
        """Take the calls in order. The first entry of a name and number stands.

        A receive that waits is offered the oldest signal of its name that is neither received nor
        set aside, if that was sent by `until`. Without an offer it fails, once `until` has come.
        A call settles an offer only while that is the one on offer.

        A new sleep, a new entry that is done and an accepted signal each clear the job's
        `failures`, `expiries` and `suspicion`. If that changes the job, its `revision` grows.
        """

    async def read_journal(
        self, fence: Fence, after: int, limit: int, max_bytes: int
    ) -> JournalPage | None:
        """As `entries`, for a lease. None if that fails its fence."""

    async def entries(self, seq: int, after: int, limit: int, max_bytes: int) -> JournalPage:
        """Up to `limit` entries beyond a position, in order, until they reach `max_bytes`."""

    async def journal_ends(self, seq: int) -> tuple[int, int]:
        """The positions of the job's last entry and of its last signal, or 0."""

    async def awaited_entries(self, seq: int, limit: int) -> list[Entry]:
        """The first of those that the job's latest suspension names, without their values."""

    async def send_signals(
        self, signals: Sequence[NewSignal], limits: JournalLimits, now: float
    ) -> list[Signalled | Declined]:
        """Store each signal, and make its job due if that is suspended on a receive of its name.

        One whose id its job has already changes nothing, and is not declined.
        """

    async def signals(
        self, seq: int, after: int, limit: int, max_bytes: int
    ) -> tuple[list[Signal], bool]:
        """As `entries`, with whether there are more."""

    async def watch(self, watches: Sequence[tuple[Fence, Sequence[int]]]) -> list[Watched | None]:
        """For leases and the positions of their entries. None for one that fails its fence."""

    async def kept_out_from(self, queue: str, key: str, now: float) -> float | None:
        """From when a lease with this queue and key may keep another job out, through a limit.

        None if that takes a commit. A time after `now` may be early.
        """

    async def put_off_timeouts(self, waits: Sequence[tuple[Fence, float]]) -> None:
        """Add these seconds to the `timeout_at` of each lease that passes its fence."""

    async def trim_journals(self) -> bool:
        """Free a batch of what deleted jobs have left. False if there was nothing."""
