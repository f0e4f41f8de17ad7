"""Records, sleeps and receives on PostgreSQL. The SQL is in `../schema/0002/91_entries.sql`."""

from collections.abc import Sequence

from msgspec.structs import replace

from wakeline_broker.contract import Declined, EntryAnswer, EntryCall, JournalLimits
from wakeline_stores.postgres.statements import parameters
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Row, Session
from wakeline_stores.sql.journals import rows

_WRITE = f"SELECT * FROM wl.write_entries({parameters(24)}, {{version}})"
_OFFER = 3 + len(rows.ENTRY)


async def write_entries(
    db: Session, calls: Sequence[EntryCall], limits: JournalLimits, now: float
) -> list[EntryAnswer | Declined]:
    if not calls:
        return []
    columns = zip(*map(_row, calls), strict=True)
    seqs = sorted({call.fence.seq for call in calls})
    answers = await db.fetch(_WRITE, *columns, seqs, limits.entries, limits.entry_bytes, now)
    return [_answer(call, row) for call, row in zip(calls, answers, strict=True)]


def _row(call: EntryCall) -> tuple[object, ...]:
    entry, value = call.entry, call.entry.value
    return (
        *call.fence, entry.name, entry.number, entry.kind, entry.state, entry.started_at,
        entry.ended_at, entry.until, entry.after_failure, entry.size, pack(entry.failure),
        *((value.content_type, value.encoding, value.data) if value else (None, None, None)),
        call.only_if_last, call.offer, pack(call.set_aside),
    )  # fmt: skip


def _answer(call: EntryCall, row: Row) -> EntryAnswer | Declined:
    if row[0]:
        return Declined[row[0]]
    if row[2]:
        return EntryAnswer(replace(call.entry, position=row[2]), row[1])
    offer = rows.read_signal(row[_OFFER:]) if row[_OFFER] else None
    return EntryAnswer(rows.read_entry(row[3:_OFFER]), row[1], offer)
