"""Frees the live output of deleted jobs.

One purge can delete thousands of jobs that each emitted 256 MiB, which no statement could free
within its timeout. So a deletion marks their heads and frees what it can, and the rest goes later.
"""

from wakeline_stores.sql.database import Session, frees

_HEADS = 2000
_CHUNKS = 20_000
_BYTES = 32 * 1024 * 1024


async def forget(db: Session, seqs: list[int]) -> None:
    listed = db.sql.in_list("$1")
    mark = f"UPDATE wl.output_heads SET deleted = true WHERE seq {listed} RETURNING seq"
    if heads := await db.fetch(mark, seqs):
        await _free(db, sorted({seq for (seq,) in heads}))


@frees
async def trim_output(db: Session) -> bool:
    query = f"SELECT seq FROM wl.output_heads WHERE deleted LIMIT $1 {db.sql.skip_locked}"
    if heads := await db.fetch(query, _HEADS):
        await _free(db, sorted({seq for (seq,) in heads}))
    return bool(heads)


async def _free(db: Session, seqs: list[int]) -> None:
    """Delete the first chunks of these jobs, and the heads that then have none."""
    rows = await db.fetch(
        f"""SELECT c.seq, c.channel, c.last, c.until_byte - c.from_byte
            FROM {db.sql.each("$1", "bigint")}
            {db.sql.join("wl.output_chunks", "c", "c.seq = value")} LIMIT $2""",
        seqs,
        _CHUNKS,
    )
    lasts, room = {}, _BYTES
    for seq, channel, last, size in rows:
        lasts[seq, channel] = last
        if (room := room - size) <= 0:
            break
    await db.execute_many(
        "DELETE FROM wl.output_chunks WHERE seq = $1 AND channel = $2 AND last <= $3",
        [(*head, last) for head, last in lasts.items()],
    )
    await db.execute(
        f"""DELETE FROM wl.output_heads AS h WHERE seq {db.sql.in_list("$1")}
            AND (SELECT true FROM wl.output_chunks
                 WHERE seq = h.seq AND channel = h.channel LIMIT 1) IS NULL""",
        seqs,
    )
