"""Reads a store's tables, on either engine."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from harness.postgres import query

_RUNS = "SELECT position, id, size, state, reason, time, entries FROM wl.feed"


class Entry(NamedTuple):
    row: int
    ordinal: int
    position: int
    """This and the ordinal are 0 until a reader numbers the row."""
    transition: tuple[str, str, str, str]
    """Job, state, attempt and reason. The notice of a rewind has only a reason."""
    time: float


def fetch(url: str, statement: str) -> Any:
    if not url.startswith("sqlite"):
        return query(url, statement.replace("wl.", "wakeline."))
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
        return db.execute(statement.replace("wl.", "wakeline_")).fetchall()


def pages(url: str, statement: str, after: int = 0) -> Iterator[Any]:
    while page := fetch(url, statement.format(after=after)):
        yield from page
        after = page[-1][0]


def head(url: str) -> int:
    """The newest ordinal."""
    return int(fetch(url, "SELECT position FROM wl.feed_head")[0][0])


def position(url: str, ordinal: int) -> int:
    return ordinal + _shift(_jumps(url), ordinal)


def numbered_feed(url: str, after: int = 0) -> Iterator[Entry]:
    statement = _RUNS + " WHERE position > {after} ORDER BY position LIMIT 5000"
    return _entries(pages(url, statement, after), _jumps(url))


def unnumbered_feed(url: str) -> Iterator[Entry]:
    return _entries(fetch(url, _RUNS + " WHERE position IS NULL"), [])


def schedules(url: str) -> dict[str, Any]:
    return {id: json.loads(text) for id, text in fetch(url, "SELECT id, record FROM wl.schedules")}


def audited_rewinds(url: str) -> list[list[str]]:
    """The first and last lost position of each rewind in the audit log."""
    rows = fetch(url, "SELECT detail FROM wl.audit WHERE action = 'store.rewound'")
    return [re.findall(r"\d+", detail) for (detail,) in rows]


def _jumps(url: str) -> Any:
    return fetch(url, "SELECT ordinal, position FROM wl.feed_jumps ORDER BY ordinal DESC")


def _shift(jumps: Iterable[tuple[int, int]], ordinal: int) -> int:
    return next((position - at for at, position in jumps if at < ordinal), 0)


def _entries(runs: Iterable[Any], jumps: list[tuple[int, int]]) -> Iterator[Entry]:
    for last, row, size, state, reason, time, lines in runs:
        shift = _shift(jumps, last or 0)
        for place, line in enumerate(lines.split("\n"), 1):
            job_id, *_, attempt = (line or "\t0").split("\t")
            ordinal = last - size + place if last else 0
            yield Entry(row, ordinal, ordinal + shift, (job_id, state, attempt, reason), time)
