"""Adds entries to the journals of leases: `hold`, then `find` and `HeldJournal.add`, then `save`.

On PostgreSQL, `wl.write_entries` does the same for records, sleeps and receives.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from wakeline_broker.contract import Declined, Entry, Fence, JournalLimits, Retry
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session
from wakeline_stores.sql.journals import rows

EntryKey = tuple[int, str, int]
"""A job's seq, and an entry's name and number."""


@dataclass
class HeldJournal:
    """The journal of a lease that has passed its fence, and that stays locked until the commit."""

    seq: int
    attempts: int
    failures: int
    expiries: int
    entries: int
    entry_bytes: int
    added: list[Entry] = field(default_factory=list)
    refilled: bool = False

    @property
    def is_last_attempt(self) -> bool:
        return self.attempts - self.failures <= 1

    def add(self, entry: Entry, limits: JournalLimits) -> Entry | Declined:
        """Gives the entry with its position. The journal must have none of its name and number."""
        if self.entries >= limits.entries:
            return Declined.TOO_MANY
        if (size := self.entry_bytes + entry.size) > limits.entry_bytes:
            return Declined.TOO_MANY_BYTES
        self.entries, self.entry_bytes = self.entries + 1, size
        self.added.append(replace(entry, position=self.entries))
        return self.added[-1]

    def refill(self) -> None:
        """The job has got further, so what it has spent is forgotten."""
        self.refilled |= bool(self.failures or self.expiries)
        self.failures = self.expiries = 0


async def hold(db: Session, fences: Collection[Fence]) -> dict[Fence, HeldJournal]:
    """Lock these leases. Those that fail their fence are left out."""
    sql, seqs = db.sql, sorted({fence.seq for fence in fences})
    await db.lock_rows("leases", seqs)
    query = f"""
        SELECT l.seq, l.attempt, l.worker_id, l.stamp, l.retry, coalesce(d.failures, 0),
               coalesce(d.expiries, 0), coalesce(jn.entries, 0), coalesce(jn.entry_bytes, 0)
        FROM {sql.each("$1", "bigint")}
        {sql.join("wl.leases", "l", "l.seq = value")}
        {sql.left_join("wl.details", "d", "d.seq = l.seq")}
        {sql.left_join("wl.journals", "jn", "jn.seq = l.seq")}"""
    asked, held = set(fences), {}
    for seq, attempt, worker_id, stamp, retry, *counts in await db.fetch(query, seqs):
        if (fence := Fence(seq, attempt, worker_id, stamp)) in asked:
            held[fence] = HeldJournal(seq, unpack(retry, Retry).attempts, *counts)
    return held


async def find(db: Session, keys: Iterable[EntryKey]) -> dict[EntryKey, Entry]:
    query = f"""SELECT e.seq, {rows.ENTRY_FIELDS} FROM {db.sql.tuples("$1", label="text")}
                {db.sql.join("wl.entries", "e", "e.label = given.label")}"""
    labels = [(rows.label(seq, number, name),) for seq, name, number in set(keys)]
    found = ((seq, rows.read_entry(row)) for seq, *row in await db.fetch(query, pack(labels)))
    return {(seq, entry.name, entry.number): entry for seq, entry in found}


async def save(db: Session, journals: Collection[HeldJournal]) -> None:
    sql, grown = db.sql, [journal for journal in journals if journal.added]
    async with db.together():
        await db.execute_batch(
            sql.insert_batch("wl.entries", seq="bigint", label="text", size="int", **rows.ENTRY),
            [
                (each.seq, rows.label(each.seq, e.number, e.name), e.size, *rows.entry_row(e))
                for each in grown
                for e in each.added
            ],
        )
        await db.execute_batch(
            f"""{sql.insert_batch("wl.journals", seq="bigint", entries="int", entry_bytes="bigint")}
                ON CONFLICT (seq) DO UPDATE
                SET entries = excluded.entries, entry_bytes = excluded.entry_bytes""",
            [(each.seq, each.entries, each.entry_bytes) for each in grown],
        )
    if seqs := [journal.seq for journal in journals if journal.refilled]:
        listed = sql.in_list("$1")
        refill = "failures = 0, expiries = 0, revision = revision + 1"
        await db.execute(f"UPDATE wl.details SET {refill} WHERE seq {listed}", seqs)
        await db.execute(f"DELETE FROM wl.suspects WHERE seq {listed}", seqs)
