"""Reads on from many places in jobs' live output at once."""

from collections import defaultdict
from collections.abc import Sequence

from wakeline_broker.contract import OutputCursor, OutputItem, OutputPage, State
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.live_output import chunks

_PAGE_ITEMS = 2 * chunks.MOST_ITEMS


@reads
async def read_output(
    db: Session, cursors: Sequence[OutputCursor], max_bytes: int, *, at_least_one: bool
) -> list[OutputPage | None]:
    # One statement reads both, so a job that has ended has all its items within its head.
    head = f"h.seq = value AND h.channel = {chunks.CHANNEL}"
    rows = await db.fetch(
        f"""SELECT j.seq, coalesce(h.items, 0), e.state FROM {db.sql.each("$1", "bigint")}
            {db.sql.join("wl.jobs", "j", "j.seq = value")}
            {db.sql.left_join("wl.ended", "e", "e.seq = value")}
            {db.sql.left_join("wl.output_heads", "h", head)}""",
        list({cursor.seq for cursor in cursors}),
    )
    lasts = {seq: last for seq, last, _ in rows}
    states = {seq: State(state) for seq, _, state in rows if state}
    behind = [cursor for cursor in set(cursors) if lasts.get(cursor.seq, 0) > cursor.after]
    found = await _items(db, behind, max_bytes, at_least_one) if behind else {}
    pages: list[OutputPage | None] = []
    for cursor in cursors:
        if (last := lasts.get(cursor.seq)) is None:
            pages.append(None)
            continue
        items = found.get(cursor, [])[: max(last - cursor.after, 0)]
        more = cursor.after + len(items) < last
        pages.append(OutputPage(items, last, more, None if more else states.get(cursor.seq)))
    return pages


async def _items(
    db: Session, cursors: list[OutputCursor], max_bytes: int, at_least_one: bool
) -> dict[OutputCursor, list[OutputItem]]:
    sql, own = db.sql, f"seq = wanted.seq AND channel = {chunks.CHANNEL}"
    colon = f"{sql.strpos}(value, ':')"
    first = f"FROM wl.output_chunks WHERE {own} AND last > wanted.after ORDER BY last LIMIT 1"
    fits = f"""c.seq = next.seq AND c.channel = {chunks.CHANNEL}
               AND c.last BETWEEN next.last AND next.after + {_PAGE_ITEMS}
               AND (c.until_byte <= next.from_byte + $2 OR ($3 AND c.last = next.last))"""
    rows = await db.fetch(
        f"""WITH wanted AS MATERIALIZED (
                SELECT CAST(substr(value, 1, {colon} - 1) AS bigint) AS seq,
                       CAST(substr(value, {colon} + 1) AS bigint) AS after
                FROM {sql.each("$1", "text")}
            ), next AS MATERIALIZED (
                SELECT seq, after, (SELECT last {first}) AS last,
                       (SELECT from_byte {first}) AS from_byte
                FROM wanted
            )
            SELECT next.seq, next.after, c.last, c.attempt, c.restarted, c.time, c.items
            FROM next {sql.join("wl.output_chunks", "c", fits)}""",
        [f"{seq}:{after}" for seq, after in cursors],  # The engines share no list of pairs.
        max_bytes,
        at_least_one,
    )
    found: defaultdict[OutputCursor, list[OutputItem]] = defaultdict(list)
    for seq, after, last, attempt, restarted, time, packed in sorted(rows, key=lambda row: row[2]):
        items, values = found[OutputCursor(seq, after)], chunks.unpack(packed)
        start = last - len(values) + 1
        # Otherwise the job has been deleted since its head was read, and some chunks are gone.
        if start <= after + len(items) + 1:
            items.extend(
                OutputItem(position, value, bool(restarted) and position == start, attempt, time)
                for position, value in enumerate(values, start)
                if position > after
            )
    return found
