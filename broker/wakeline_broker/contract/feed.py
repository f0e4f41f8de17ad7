"""Records of the feed and its observers."""

from enum import StrEnum

from msgspec import Struct

from wakeline_broker.contract.jobs import Failure, Reason, State


class HistoryPolicy(StrEnum):
    """What the feed and the timelines record."""

    OFF = "off"
    TRANSITIONS = "transitions"
    FAILURE_DETAIL = "failure_detail"


class Transition(Struct, frozen=True, gc=False):
    position: int
    """The place in the feed, above 0. 0 in a timeline."""
    job_id: str
    name: str
    queue: str
    key: str
    state: State
    attempt: int
    time: float
    reason: Reason
    failure: Failure | None = None


class TransitionFilter(Struct, frozen=True):
    """Selects transitions. An empty field matches everything."""

    states: frozenset[State] = frozenset()
    name: str = ""
    queue: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that count as `name`."""

    def matches(self, transition: Transition) -> bool:
        return (
            (not self.states or transition.state in self.states)
            and (self.name in ("", transition.name) or transition.name in self.aliases)
            and self.queue in ("", transition.queue)
        )


class FeedPage(Struct, frozen=True):
    """What the feed holds in the positions above `after`, up to and including `last`."""

    transitions: list[Transition]
    """Those that match the filter."""
    after: int
    """The position asked for or, if retention has passed that, the last one that it dropped."""
    last: int
    head: int
    """The newest position in the feed; 0 if there never was one."""


class LostRange(Struct, frozen=True, omit_defaults=True):
    first: int
    last: int
    rewound: bool = False
    """The store lost them by going back in time. Otherwise retention dropped them."""


class Observer(Struct, frozen=True, kw_only=True):
    id: str
    filter: TransitionFilter
    position: int
    """The cursor: every transition up to here is dealt with."""
    revision: int = 0
    consumer_id: str = ""
    expires_at: float = 0.0
    failures: int = 0
    """Failed attempts at the next delivery."""
    failure: Failure | None = None
    """The latest of those attempts' errors. It is only shown, so a store need not keep it."""
    retry_at: float = 0.0
    lost: LostRange | None = None
    dead_deliveries: int = 0
    """Counted by the store; ignored when it writes."""
    follows: float | None = None
    """In a save, the `expires_at` of the revision that it replaces. It is not stored.

    A store that goes back in time counts the same revisions again, and this tells them apart.
    """


class DeadDelivery(Struct, frozen=True):
    transition: Transition
    failure: Failure
    failed_at: float
    replaying: bool = False
