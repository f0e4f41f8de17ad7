"""What a requeue does to a journal."""

from wakeline_stores.sql.database import Session
from wakeline_stores.sql.subjobs import owners


async def reopen(db: Session, seqs: list[int]) -> set[int]:
    """Gives those of the jobs that start over. The lock on dependencies is held."""
    listed = db.sql.in_list("$1")
    query = f"""SELECT seq, failed_entry,
                       (SELECT true FROM wl.entries e
                        WHERE e.seq = jn.seq AND e.position > jn.failed_entry
                          AND e.after_failure = jn.failed_entry LIMIT 1)
                FROM wl.journals jn WHERE seq {listed}"""
    found = await db.fetch(query, seqs)
    # Entries that follow the failure are those with which the handler undid its work.
    undone = [seq for seq, _, is_followed in found if is_followed]
    await _go_on(db, {seq: failed or 0 for seq, failed, is_followed in found if not is_followed})
    if undone:
        await _start_over(db, undone)
    forget = "failed_entry = NULL, suspended_in = NULL"
    await db.execute(f"UPDATE wl.journals SET {forget} WHERE seq {listed}", seqs)
    return set(undone)


async def _go_on(db: Session, failed_entries: dict[int, int]) -> None:
    """Takes, by each job's seq, the position of the entry whose failure ended it, or 0."""
    failed = "FROM wl.entries WHERE seq = $1 AND position = $2 AND state = 'failed'"
    places = [(seq, position) for seq, position in failed_entries.items() if position]
    await db.execute_many(
        f"""UPDATE wl.journals SET entry_bytes = entry_bytes - coalesce((SELECT size {failed}), 0)
            WHERE seq = $1""",
        places,
    )
    await db.execute_many(f"DELETE {failed}", places)
    await owners.reopen(db, failed_entries)


async def _start_over(db: Session, seqs: list[int]) -> None:
    """Signals stay as they are, since each is received only once."""
    listed = db.sql.in_list("$1")
    await db.execute(f"DELETE FROM wl.entries WHERE seq {listed}", seqs)
    await owners.disown(db, seqs)
    empty = "entries = 0, entry_bytes = 0, suspension = NULL"
    await db.execute(f"UPDATE wl.journals SET {empty} WHERE seq {listed}", seqs)
