"""What the database holds of a durable job, read by SQL that is not the product's."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from msgspec import msgpack

Query = Callable[[str, int], Iterable[Any]]

# Each table, and the column that names the job.
TABLES = {
    "journals": "seq",
    "entries": "seq",
    "signals": "seq",
    "subjobs": "owner",
    "output_chunks": "seq",
}


class Entry(NamedTuple):
    position: int
    name: str
    number: int
    kind: str
    state: str
    attempt: int
    until: float | None
    subjob_count: int
    after_failure: int
    value: Any


class Signal(NamedTuple):
    name: str
    sent_at: float
    received: bool
    set_aside: bool
    value: Any

    @property
    def is_pending(self) -> bool:
        return not (self.received or self.set_aside)


class Subjob(NamedTuple):
    entry: int
    id: str
    seq: int | None
    """Only if it is gathered."""
    state: str | None
    """How its owner knows it to have ended."""


class Item(NamedTuple):
    position: int
    restarted: bool
    value: Any


class Journal(NamedTuple):
    entries: tuple[Entry, ...] = ()
    signals: tuple[Signal, ...] = ()
    subjobs: tuple[Subjob, ...] = ()
    items: tuple[Item, ...] = ()
    awaited: tuple[int, ...] = ()
    """The positions of the entries for which it last suspended."""

    def pending(self, name: str) -> list[Signal]:
        return [each for each in self.signals if each.name == name and each.is_pending]

    def subjobs_of(self, entry: Entry) -> list[Subjob]:
        return [each for each in self.subjobs if each.entry == entry.position]


def read(query: Query, seq: int) -> Journal:
    def rows(columns: str, table: str, order: str) -> Iterable[Any]:
        where = f"{TABLES[table]} = ?"
        return query(f"SELECT {columns} FROM wl.{table} WHERE {where} ORDER BY {order}", seq)

    entries = rows(", ".join(Entry._fields), "entries", "position")
    flags = "received_at IS NOT NULL, set_aside IS NOT NULL"
    signals = rows(f"name, sent_at, {flags}, value", "signals", "position")
    items = []
    for last, restarted, packed in rows("last, restarted, items", "output_chunks", "last"):
        chunk = msgpack.decode(packed)
        for index, (data, *_) in enumerate(chunk):
            position = last - len(chunk) + index + 1
            items.append(Item(position, bool(restarted) and not index, json.loads(data)))
    suspensions = [json.loads(text) for (text,) in rows("suspension", "journals", "seq") if text]
    return Journal(
        tuple(Entry._make([*row, data and json.loads(data)]) for *row, data in entries),
        tuple(Signal._make([*row, json.loads(data)]) for *row, data in signals),
        tuple(map(Subjob._make, rows("entry, job_id, seq, state", "subjobs", "entry, place"))),
        tuple(items),
        tuple(position for each in suspensions for position in each["entries"]),
    )
