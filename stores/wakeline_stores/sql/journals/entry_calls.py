"""Records, sleeps and receives. Their SQL is each engine's own: see its `statements/entries.py`."""

from collections.abc import Sequence

from wakeline_broker.contract import Declined, EntryAnswer, EntryCall, JournalLimits
from wakeline_stores.sql.database import Database


async def write_entries(
    store: Database, calls: Sequence[EntryCall], limits: JournalLimits, now: float
) -> list[EntryAnswer | Declined]:
    return await store.write_at_once(lambda db: db.write_entries(calls, limits, now))
