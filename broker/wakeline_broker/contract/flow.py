"""The flow control capability: limits on queues, turns between keys, and unique keys.

A lane is the scheduled jobs that share a queue, key, name and priority. It is blocked while a limit
on its key holds it back; otherwise its `turn_at` is no later than when it can next yield a job, or
than the latest claim's time. A write only ever wakes lanes. A claim, which has its queue to itself,
learns the truth about the lanes that it visits and parks them, so no claim walks past a lane twice.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct
from msgspec.structs import astuple

from wakeline_broker.contract.audit import Audit

_EVEN_SPACING = 0.05

_OUT_OF_ORDER_SECONDS = 10


class Rate(Struct, frozen=True):
    count: int
    per: float
    burst: int = 0

    @property
    def speed(self) -> float:
        """Starts a second."""
        return self.count / self.per

    @property
    def capacity(self) -> float:
        """The most starts that can be saved up."""
        return self.burst or max(1.0, self.speed * _EVEN_SPACING)


class Limits(Struct, frozen=True, omit_defaults=True):
    """None is unset. Zero, false and a rate of zero all mean no limit."""

    concurrency: int | None = None
    rate: Rate | None = None
    per_key: int | None = None
    ordered: bool | None = None
    rate_per_key: Rate | None = None
    """For a store with `KeyMeters`."""

    def over(self, base: "Limits") -> "Limits":
        pairs = zip(astuple(self), astuple(base), strict=True)
        return Limits(*(theirs if mine is None else mine for mine, theirs in pairs))


class Queue(Struct, frozen=True):
    name: str
    revision: int = 0
    declared: Limits = Limits()
    override: Limits = Limits()
    paused_until: float = 0.0

    @property
    def limits(self) -> Limits:
        """Those in force. A field is None where there is no limit."""
        both = self.override.over(self.declared)
        rate, key_rate = (r if r and r.count else None for r in (both.rate, both.rate_per_key))
        return Limits(
            both.concurrency or None, rate, both.per_key or None, both.ordered or None, key_rate
        )


class Meter(Struct, frozen=True):
    """What a queue's claims remember between them."""

    tokens: float = 0.0
    tokens_at: float | None = None
    turn: int = 0
    unkeyed_turn_at: float = 0.0
    unkeyed_turn: int = 0
    dealt_at: float = 0.0
    """The latest time at which a key had its turn."""

    def turn_time(self, now: float) -> float:
        """Where the line of keys ends. Claims do not arrive in the order of their times."""
        return self.dealt_at if now < self.dealt_at <= now + _OUT_OF_ORDER_SECONDS else now


class KeyMeter(Struct, frozen=True, gc=False):
    """What a queue remembers about one key: its rate's bucket, and its snooze."""

    tokens: float = 0.0
    tokens_at: float | None = None
    """None if the bucket is full."""
    snoozed_until: float = 0.0


class KeySpending(Struct, frozen=True, gc=False):
    """A key's bucket after some of its jobs started."""

    key: str
    tokens: float
    tokens_at: float
    limited_until: float
    """When it next has a token, or 0 if it has one."""
    full_at: float


class Waiting(Struct, frozen=True, gc=False):
    seq: int
    due_at: float
    size: int
    resumes: bool = False
    """Its start ends a suspension, and so spends no rate."""


class Lane(Struct, gc=False):
    """Keys are served by `turn_at`, then `turn`, then `first_seq`."""

    key: str
    name: str
    priority: int
    turn_at: float
    turn: int
    first_seq: int
    jobs: list[Waiting]
    """Its first jobs by due time and seq, due or not: one more than a key may be dealt."""
    blocked: bool = False
    key_meter: KeyMeter = KeyMeter()
    woken_at: float = 0.0
    """When a parked lane's next job may start. From then on it counts up to `Meter.turn_time`."""


class Standing(Struct, frozen=True, gc=False):
    """How a key stands against its limits."""

    running: int = 0
    head: Waiting | None = None
    """The first of its waiting jobs in enqueue order."""
    head_lane: tuple[str, int] | None = None
    """That job's name and priority. None if it awaits a parent."""


class Deal(Struct, frozen=True):
    seqs: list[int]
    """The jobs to lease, in order."""
    parked: list[Lane]
    emptied: list[Lane]
    meter: Meter
    spendings: Sequence[KeySpending] = ()


class FlowRules(Protocol):
    """The core's decisions. A store consults them while it holds the queue's lock."""

    def allowance(
        self, queue: Queue, meter: Meter, running: int, now: float
    ) -> tuple[float, float | None]:
        """How many jobs may start and, if none may, when that changes without a commit."""

    def spend(self, queue: Queue, meter: Meter, started: int, now: float) -> Meter: ...

    def deal(
        self,
        lanes: Sequence[Lane],
        standings: Mapping[str, Standing],
        limits: Limits,
        meter: Meter,
        *,
        wanted: int,
        depth: int,
        max_bytes: int,
        now: float,
    ) -> Deal:
        """Take up to `depth` jobs from each key in turn, from lanes of one priority."""


@runtime_checkable
class FlowControl(Protocol):
    """`claim` then obeys the claim's rules, and `enqueue` honours unique keys.

    A claim has its queue to itself. It asks the rules how many jobs may start (`allowance`), whose
    turn it is (`deal`) and what that cost (`spend`). Limits count every lease, even one that is
    older than the limit.

    A job holds its unique key, within its name and key, until its first attempt starts or, with
    `unique_to_end`, until it is terminal. An enqueue that meets a holder changes nothing and gives
    the holder's id. A requeued job holds no unique key, and comes last in its key's enqueue order.
    The jobs that still wait for it then go last too, so that none is ahead of its parent.

    Without this capability, keys are only labels, and limits and unique keys are refused.
    """

    async def queues(self, name: str | None = None) -> list[Queue]:
        """Every queue that was ever saved, or the one with this name, in any order."""

    async def save_queue(self, queue: Queue, audit: Audit | None = None) -> bool:
        """Store the queue if the stored revision is one less. An unknown queue's is 0."""

    async def standing(self, queue: str, key: str) -> tuple[Meter, int, Standing]:
        """The queue's meter and its leases, and the key's standing, where limits apply to them."""


@runtime_checkable
class KeyMeters(FlowControl, Protocol):
    """Holds a key back until a time, for its `rate_per_key` or for a snooze of the whole key.

    A claim gives `deal` each lane's `key_meter`, and stores the `spendings`. `apply` snoozes a
    change's key until its `key_snoozed_until`, unless the key is snoozed for longer. A meter
    outlasts its key's jobs, and may be forgotten once its bucket is full and its snooze is over.

    Without this capability, both are refused.
    """

    async def key_meter(self, queue: str, key: str) -> KeyMeter: ...
