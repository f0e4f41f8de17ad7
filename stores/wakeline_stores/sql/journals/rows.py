"""Entries and signals as columns."""

from wakeline_broker.contract import Content, Entry, EntryKind, EntryState, Failure, Signal
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Row

ENTRY = {
    "position": "int",
    "name": "text",
    "number": "int",
    "kind": "text",
    "state": "text",
    "attempt": "int",
    "started_at": "float8",
    "ended_at": "float8",
    "until": "float8",
    "after_failure": "int",
    "subjob_count": "int",
    "subjobs_left": "int",
    "failure": "text",
    "content_type": "text",
    "encoding": "text",
    "value": "bytea",
}
"""In the order of `entry_row` and `read_entry`."""
SIGNAL = (
    "position", "name", "sent_at", "received_at", "set_aside", "content_type", "encoding", "value"
)  # fmt: skip

ENTRY_FIELDS = ", ".join(f"e.{name}" for name in ENTRY)
SIGNAL_FIELDS = ", ".join(f"s.{name}" for name in SIGNAL)


def label(*parts: object) -> str:
    """An entry's is its job's seq, its number and its name. See the schema for a signal's."""
    return " ".join(map(str, parts))


def entry_row(entry: Entry) -> tuple[object, ...]:
    value = entry.value
    return (
        entry.position, entry.name, entry.number, entry.kind, entry.state, entry.attempt,
        entry.started_at, entry.ended_at, entry.until, entry.after_failure, entry.subjob_count,
        entry.subjobs_left, pack(entry.failure),
        *((value.content_type, value.encoding, value.data) if value else (None, None, None)),
    )  # fmt: skip


def read_entry(row: Row) -> Entry:
    position, name, number, kind, state, *plain, count, left, failure, type, encoding, data = row
    attempt, started_at, ended_at, until, after_failure = plain
    return Entry(
        position, name, number, EntryKind(kind), EntryState(state), attempt, started_at, ended_at,
        until, after_failure, None if data is None else Content(data, type, encoding),
        unpack(failure, Failure), count, left,
    )  # fmt: skip


def read_signal(row: Row) -> Signal:
    position, name, sent_at, received_at, set_aside, content_type, encoding, data = row
    value = Content(data, content_type, encoding)
    return Signal(position, name, value, sent_at, received_at, unpack(set_aside, Failure))
