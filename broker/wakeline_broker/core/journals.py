"""The bounds on journal calls, and the words in which they are refused."""

from collections.abc import Sequence

from wakeline_broker.contract import Declined, Entry, EntryKind, JournalLimits
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid, too_large

LIMITS = JournalLimits()
PAGE = 500
PAGE_BYTES = 1024 * 1024
"""A page ends with the item that reaches this, so with its labels it fits one message."""

_START_ANEW = "go on in a new job"


def position(field: str, value: int) -> int:
    """Of an entry or a signal, or 0."""
    return limits.integer(field, value, 0, limits.COUNT)


def positions(field: str, values: Sequence[int]) -> tuple[int, ...]:
    if not values:
        raise invalid(field, [], "the positions of at least one entry")
    limits.batch(field, values, LIMITS.entries)
    return tuple(sorted({position(field, each) for each in values}))


def require_kind(stored: Entry, kind: EntryKind) -> None:
    if stored.kind is not kind:
        message = (
            f"the name {stored.name!r} belongs to a {stored.kind} in this job's journal, "
            f"so a {kind} cannot have it; give each call a name of its own"
        )
        raise Refusal(Cause.WRONG_STATE, message, field="name")


def journal_full(why: Declined) -> Refusal:
    if why is Declined.TOO_MANY:
        return too_large("the journal", LIMITS.entries + 1, LIMITS.entries, "entries", _START_ANEW)
    remedy = f"record references in place of large values, or {_START_ANEW}"
    return _too_many_bytes("the journal", LIMITS.entry_bytes, remedy)


def signals_full(why: Declined) -> Refusal:
    if why is Declined.TOO_MANY:
        return too_large("the job", LIMITS.signals + 1, LIMITS.signals, "signals", _START_ANEW)
    remedy = f"send references in place of large values, or {_START_ANEW}"
    return _too_many_bytes("the job's signals", LIMITS.signal_bytes, remedy)


def _too_many_bytes(what: str, limit: int, remedy: str) -> Refusal:
    message = f"this value would take {what} over the limit of {limit:,} bytes; {remedy}"
    return Refusal(Cause.TOO_LARGE, message, field="value", limit=limit)
