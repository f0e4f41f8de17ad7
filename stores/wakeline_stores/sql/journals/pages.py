"""Reading entries and signals, a page at a time."""

from functools import cache

from wakeline_broker.contract import Entry, Fence, JournalPage, Signal, Suspension
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Row, Session, reads
from wakeline_stores.sql.dialect import Dialect
from wakeline_stores.sql.journals import rows

_SUSPENSION = "SELECT suspension FROM wl.journals WHERE seq = $1"
_IF_HELD = f"""
    SELECT ({_SUSPENSION}) FROM wl.leases
    WHERE seq = $1 AND attempt = $2 AND worker_id = $3 AND stamp = $4
"""


@reads
async def read_journal(
    db: Session, fence: Fence, after: int, limit: int, max_bytes: int
) -> JournalPage | None:
    found, more = await _entries(db, fence.seq, after, limit, max_bytes)
    # Checked last, since a lease that holds now has held all along.
    held = await db.fetch(_IF_HELD, *fence)
    return JournalPage(found, more, unpack(held[0][0], Suspension)) if held else None


@reads
async def entries(db: Session, seq: int, after: int, limit: int, max_bytes: int) -> JournalPage:
    return JournalPage(*await _entries(db, seq, after, limit, max_bytes), await _latest(db, seq))


@reads
async def signals(
    db: Session, seq: int, after: int, limit: int, max_bytes: int
) -> tuple[list[Signal], bool]:
    query = _page_query(db.sql, "wl.signals", "s", rows.SIGNAL_FIELDS)
    page, more = await _page(db, query, seq, after, limit, max_bytes)
    return list(map(rows.read_signal, page)), more


@reads
async def awaited_entries(db: Session, seq: int, limit: int) -> list[Entry]:
    suspension = await _latest(db, seq)
    query = f"""
        SELECT {rows.ENTRY_FIELDS.replace("e.value", "NULL")}
        FROM {db.sql.tuples("$2", place="int")}
        {db.sql.join("wl.entries", "e", "e.seq = $1 AND e.position = given.place")}"""
    places = [(each,) for each in sorted(suspension.entries)[:limit]] if suspension else []
    found = map(rows.read_entry, await db.fetch(query, seq, pack(places)))
    return sorted(found, key=lambda entry: entry.position)


async def _latest(db: Session, seq: int) -> Suspension | None:
    found = await db.fetch(_SUSPENSION, seq)
    return unpack(found[0][0], Suspension) if found else None


async def _entries(db: Session, *bounds: int) -> tuple[list[Entry], bool]:
    page, more = await _page(db, _page_query(db.sql, "wl.entries", "e", rows.ENTRY_FIELDS), *bounds)
    return list(map(rows.read_entry, page)), more


async def _page(db: Session, query: str, *bounds: int) -> tuple[list[Row], bool]:
    found = await db.fetch(query, *bounds)
    page = sorted((row for row in found if row[0] is not None), key=lambda row: row[0])
    return page, len(page) < len(found)


@cache
def _page_query(sql: Dialect, table: str, alias: str, fields: str) -> str:
    """Takes a seq, a position, a limit and bytes. Rows beyond the page are all NULL."""
    fits = "chosen.n <= $3 AND chosen.bytes_before < $4"
    same = f"{alias}.seq = $1 AND {alias}.position = chosen.position"
    return f"""
        SELECT {fields} FROM (
            SELECT position, count(*) OVER so_far AS n, sum(size) OVER so_far - size AS bytes_before
            FROM (SELECT position, size FROM {table} WHERE seq = $1 AND position > $2
                  ORDER BY position LIMIT CAST($3 AS bigint) + 1) AS first
            WINDOW so_far AS (ORDER BY position ROWS UNBOUNDED PRECEDING)
        ) AS chosen
        {sql.left_join(table, alias, f"{same} AND {fits}")}"""


@reads
async def journal_ends(db: Session, seq: int) -> tuple[int, int]:
    last = "coalesce((SELECT position FROM wl.{} WHERE seq = $1 ORDER BY position DESC LIMIT 1), 0)"
    query = f"SELECT {last.format('entries')}, {last.format('signals')}"
    [(entry, signal)] = await db.fetch(query, seq)
    return entry, signal
