"""Copies the store's records beside the journals, by SQL that is not the product's."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.postgres import query
from torture import journal

_JOBS = """
    SELECT j.seq, j.id, j.name, j.queue, j.key, e.state, e.attempt, e.output
    FROM wl.jobs j LEFT JOIN wl.ended e ON e.seq = j.seq
    WHERE j.seq > {after} ORDER BY j.seq LIMIT 100000
"""
_FEED = """
    SELECT position, size, state, reason, time, entries FROM wl.feed
    WHERE position > {after} ORDER BY position LIMIT 5000
"""
_ORIGINS = "SELECT id, origin FROM wl.jobs WHERE origin IS NOT NULL"


def take(url: str, folder: Path) -> None:
    with (folder / "jobs.store.tsv").open("w", encoding="utf-8") as file:
        for _, job_id, name, queue, key, state, attempt, output in _rows(url, _JOBS):
            ending = f"{state or 'unfinished'}\t{attempt or 0}\t{(output or b'').decode()}"
            file.write(f"{job_id}\t{name}\t{queue}\t{key}\t{ending}\n")
    jumps = _fetch(url, "SELECT ordinal, position FROM wl.feed_jumps ORDER BY ordinal DESC")
    with (folder / "feed.store.tsv").open("w", encoding="utf-8") as file:
        for last, size, state, reason, time, entries in _rows(url, _FEED):
            rest = f"{reason}\t{time:.3f}"
            shift = next((position - at for at, position in jumps if at < last), 0)
            for ordinal, entry in enumerate(entries.split("\n"), last - size + 1):
                job_id, _, _, _, attempt = entry.split("\t")
                file.write(f"{ordinal + shift}\t{job_id}\t{state}\t{attempt}\t{rest}\t{ordinal}\n")
    _take_schedules(url, folder)


def _take_schedules(url: str, folder: Path) -> None:
    ticks, cursors, skips = (journal.Journal(folder, t) for t in ("ticks", "schedules", "skips"))
    for job_id, text in _fetch(url, _ORIGINS):
        if "schedule_id" in (origin := json.loads(text)):
            ticks.write(f"{origin['schedule_id']}\t{origin['tick']}\t{job_id}\n")
    for name, text in _fetch(url, "SELECT id, record FROM wl.schedules"):
        record = json.loads(text)
        cursors.write(f"{name}\t{record['created_at']}\t{record['next_tick']}\n")
        for run in record["skipped"]:
            skips.write(f"{name}\t{run['first']}\t{run['last']}\t{run['count']}\n")


def _rows(url: str, statement: str) -> Iterator[Any]:
    after = 0
    while page := _fetch(url, statement.format(after=after)):
        yield from page
        after = page[-1][0]


def _fetch(url: str, statement: str) -> Any:
    if not url.startswith("sqlite"):
        return query(url, statement.replace("wl.", "wakeline."))
    with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
        return db.execute(statement.replace("wl.", "wakeline_")).fetchall()
