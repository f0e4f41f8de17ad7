"""Frees the entries, signals and subjobs of deleted jobs.

One purge can delete thousands of jobs with full journals, which no statement could free within its
timeout. So a deletion marks their journals and frees what it can, and the rest goes later.
"""

from wakeline_stores.sql.database import Row, Session, frees
from wakeline_stores.sql.subjobs import owners
from wakeline_stores.sql.subjobs.reading import size_of

_JOURNALS = 2000
# For each table, in one commit.
_ROWS = 20_000
_BYTES = 32 * 1024 * 1024


async def forget(db: Session, seqs: list[int]) -> None:
    mark = f"UPDATE wl.journals SET deleted = true WHERE seq {db.sql.in_list('$1')} RETURNING seq"
    await _free(db, sorted(seq for (seq,) in await db.fetch(mark, seqs)))


@frees
async def trim_journals(db: Session) -> bool:
    query = f"SELECT seq FROM wl.journals WHERE deleted LIMIT $1 {db.sql.skip_locked}"
    seqs = sorted(seq for (seq,) in await db.fetch(query, _JOURNALS))
    await _free(db, seqs)
    return bool(seqs)


async def _free(db: Session, seqs: list[int]) -> None:
    """Delete some of these jobs' rows, and the journals that then have none."""
    if not seqs:
        return
    for table in ("wl.entries", "wl.signals"):
        await _delete_some(db, table, "s.seq", "s.size", seqs)
    columns = f"{size_of(db.sql)}, {owners.KEPT}"
    gone = await _delete_some(db, "wl.subjobs", "s.owner", columns, seqs)
    await owners.stop_keeping(db, [seq for _, _, seq in gone if seq])
    await db.execute(
        f"""DELETE FROM wl.journals AS jn WHERE seq {db.sql.in_list("$1")}
            AND coalesce((SELECT true FROM wl.entries WHERE seq = jn.seq LIMIT 1),
                         (SELECT true FROM wl.signals WHERE seq = jn.seq LIMIT 1),
                         (SELECT true FROM wl.subjobs WHERE owner = jn.seq LIMIT 1)) IS NULL""",
        seqs,
    )


async def _delete_some(
    db: Session, table: str, job: str, columns: str, seqs: list[int]
) -> list[Row]:
    """Gives each deleted row's place and its `columns`, the first of which is its size."""
    sql = db.sql
    # Qualified, since entries and signals have a `value` of their own.
    query = f"""SELECT s.{sql.row_id}, {columns} FROM {sql.each("$1", "bigint")}
                {sql.join(table, "s", f"{job} = value.value")} LIMIT $2"""
    rows, room = [], _BYTES
    for row in await db.fetch(query, seqs, _ROWS):
        rows.append(row)
        if (room := room - row[1]) <= 0:
            break
    if rows:
        # The rows are not locked, so a place alone does not say whose row is there.
        delete = f"""DELETE FROM {table} AS s WHERE {sql.row_id} {sql.in_list("$1")}
                     AND {job} + 0 {sql.in_list("$2")}"""
        await db.execute(delete, [row[0] for row in rows], seqs)
    return rows
