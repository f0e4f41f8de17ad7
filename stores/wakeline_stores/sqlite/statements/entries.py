"""Records, sleeps and receives on SQLite. The conformance suite holds PostgreSQL's to the same."""

from collections.abc import Sequence

from msgspec.structs import replace

from wakeline_broker.contract import (
    Declined,
    Entry,
    EntryAnswer,
    EntryCall,
    EntryKind,
    EntryState,
    JournalLimits,
    Signal,
)
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.journals import appending, rows
from wakeline_stores.sql.journals.appending import HeldJournal

_OLDEST = f"""
    SELECT {rows.SIGNAL_FIELDS} FROM wl.signals s WHERE pending = $1 ORDER BY position LIMIT 1
"""
_SETTLE = """
    UPDATE wl.signals SET pending = NULL, received_at = $3, set_aside = $4,
                          size = size + coalesce(length(CAST($4 AS BLOB)), 0)
    WHERE seq = $1 AND position = $2
"""
_END = """
    UPDATE wl.entries SET state = ?, ended_at = ?, size = ?, content_type = ?, encoding = ?,
                          value = ?
    WHERE seq = ? AND position = ?
"""


async def write_entries(
    db: Session, calls: Sequence[EntryCall], limits: JournalLimits, now: float
) -> list[EntryAnswer | Declined]:
    held = await appending.hold(db, [call.fence for call in calls])
    keys = [(call.fence.seq, call.entry.name, call.entry.number) for call in calls]
    entries = await appending.find(db, keys)
    answers: list[EntryAnswer | Declined] = []
    ended = []
    for call, key in zip(calls, keys, strict=True):
        if (journal := held.get(call.fence)) is None:
            answers.append(Declined.LOST)
            continue
        if isinstance(entry := entries.get(key) or _add(journal, call, limits), Declined):
            answers.append(entry)
            continue
        offer = None
        if entry.state is EntryState.WAITING and entry.kind is call.entry.kind is EntryKind.RECEIVE:
            entry, offer = await _receive(db, journal, entry, call, now)
            if entry.state is not EntryState.WAITING:
                content = rows.entry_row(entry)[-3:]
                ended.append((entry.state, now, entry.size, *content, journal.seq, entry.position))
        entries[key] = entry
        answers.append(EntryAnswer(entry, journal.is_last_attempt, offer))
    await appending.save(db, held.values())
    await db.execute_batch(_END, ended)
    return answers


def _add(journal: HeldJournal, call: EntryCall, limits: JournalLimits) -> Entry | Declined:
    if call.only_if_last and not journal.is_last_attempt:
        return Declined.RETRY
    added = journal.add(call.entry, limits)
    if isinstance(added, Entry) and (
        added.state is EntryState.DONE or added.kind is EntryKind.SLEEP
    ):
        journal.refill()
    return added


async def _receive(
    db: Session, journal: HeldJournal, entry: Entry, call: EntryCall, now: float
) -> tuple[Entry, Signal | None]:
    while found := await db.fetch(_OLDEST, rows.label(journal.seq, entry.name)):
        signal = rows.read_signal(found[0])
        if entry.until is not None and signal.sent_at > entry.until:
            break
        if signal.position != call.offer:
            return entry, signal
        received_at = None if call.set_aside else now
        await db.execute(_SETTLE, journal.seq, signal.position, received_at, pack(call.set_aside))
        if not call.set_aside:
            journal.refill()
            return replace(entry, state=EntryState.DONE, ended_at=now, value=signal.value), None
    # A signal that came too late shows that the time is up, even if this broker's clock is behind.
    if found or (entry.until is not None and entry.until <= now):
        return replace(entry, state=EntryState.FAILED, ended_at=now), None
    return entry, None
