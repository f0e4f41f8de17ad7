"""Keeps an entity's older change from running after a newer one, which has its name and key."""

from collections.abc import Sequence

from wakeline_broker.contract import Change, Reason
from wakeline_protocol.entity_changes import is_change_job
from wakeline_stores.sql.database import Session

_NEWER = """(SELECT true FROM wl.jobs newer
             WHERE newer.key = j.key AND newer.key <> '' AND newer.seq > j.seq
               AND newer.name = j.name LIMIT 1)"""


async def stale_requeues(db: Session, changes: Sequence[Change]) -> set[int]:
    """The broker has looked already, but not under the lock that holds off an enqueue."""
    seqs = [
        job.seq
        for job in (change.before for change in changes if change.reason is Reason.REQUEUED)
        if is_change_job(job.name, job.key, job.origin.workflow_id if job.origin else "")
    ]
    return await _select(db, seqs, _NEWER)


async def superseding(db: Session, seqs: list[int]) -> set[int]:
    """Of changes that are to be deleted together, those without which one could be requeued."""
    requeueable = f"""(
        SELECT true FROM wl.jobs older
        WHERE older.key = j.key AND older.key <> '' AND older.seq < j.seq AND older.name = j.name
          AND (SELECT state FROM wl.ended WHERE seq = older.seq) <> 'succeeded'
          AND NOT (older.seq {db.sql.in_list("$1")}) LIMIT 1)"""
    return await _select(db, seqs, f"CASE WHEN {_NEWER} IS NULL THEN {requeueable} END")


async def _select(db: Session, seqs: list[int], condition: str) -> set[int]:
    query = f"""SELECT j.seq FROM {db.sql.each("$1", "bigint")}
                {db.sql.join("wl.jobs", "j", "j.seq = value")} WHERE {condition}"""
    return {seq for (seq,) in await db.fetch(query, seqs)} if seqs else set()
