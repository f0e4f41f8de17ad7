"""Each schedule's jobs, and which are unfinished, so that nothing need search for them.

A job is noted in the commit that creates or requeues it. Its schedule waits for its end as a child
would, so the end leaves a marker in `endings`, and a success needs no extra statement.
"""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from wakeline_broker.contract import Job, Schedule
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Session, reads
from wakeline_stores.sql.jobs.rows import select_jobs, unfinished

_COLUMNS = {"seq": "bigint", "schedule_id": "text"}


@reads
async def busy_schedules(db: Session, schedule_ids: Collection[str]) -> set[str]:
    query = f"""SELECT value FROM {db.sql.each("$1", "text")}
                WHERE (SELECT true FROM wl.schedule_jobs noted
                       WHERE schedule_id = value AND {unfinished("noted.seq")} LIMIT 1)"""
    return {id for (id,) in await db.fetch(query, list(schedule_ids))}


@reads
async def latest_runs(db: Session, schedule_ids: Sequence[str], limit: int) -> list[Job]:
    sql = db.sql
    newest = sql.in_query(
        "SELECT seq FROM wl.schedule_runs WHERE schedule_id = value ORDER BY seq DESC LIMIT $2"
    )
    chosen = f"""SELECT run.seq FROM {sql.each("$1", "text")}
                 {sql.join("wl.jobs", "run", f"run.seq {newest}")}"""
    return await select_jobs(db, chosen, list(schedule_ids), limit)


async def note_created(db: Session, made: Mapping[str, str]) -> None:
    """`made` has the id of each new job's schedule, by the job's id."""
    listed = db.sql.in_list("$1")
    found = await db.fetch(f"SELECT seq, CAST(id AS text) FROM wl.jobs WHERE id {listed}", [*made])
    rows = sorted((seq, made[job_id]) for seq, job_id in found)
    awaited = f"UPDATE wl.waiting SET has_children = true WHERE seq {listed}"
    await db.execute(awaited, [seq for seq, _ in rows])
    async with db.together():
        await _note(db, rows)
        await db.execute_batch(db.sql.insert_batch("wl.schedule_runs", **_COLUMNS), rows)


async def _note(db: Session, rows: Sequence[tuple[int, str]]) -> None:
    insert = db.sql.insert_batch("wl.schedule_jobs", **_COLUMNS)
    await db.execute_batch(f"{insert} ON CONFLICT (seq) DO NOTHING", rows)


async def note_requeued(db: Session, jobs: Sequence[Job]) -> None:
    """Call this before the jobs' rows move, with the lock on dependencies."""
    noted = [
        (job.seq, job.origin.schedule_id) for job in jobs if job.origin and job.origin.schedule_id
    ]
    if not noted:
        return
    await _note(db, noted)
    # A new revision drops any tick that was decided while these jobs had ended.
    for (record,) in await db.fetch(
        f"""SELECT record FROM wl.schedules WHERE id {db.sql.in_list("$1")}
            ORDER BY id {db.sql.for_update}""",
        sorted({schedule_id for _, schedule_id in noted}),
    ):
        schedule = unpack(record, Schedule)
        if schedule.recurrence.no_overlap:
            schedule = replace(schedule, revision=schedule.revision + 1)
            await db.execute(
                "UPDATE wl.schedules SET revision = $2, record = $3 WHERE id = $1",
                schedule.recurrence.id,
                schedule.revision,
                pack(schedule),
            )


async def forget_ended(db: Session, seqs: list[int]) -> None:
    """The lock on dependencies keeps these jobs from being requeued meanwhile."""
    await db.execute(
        f"""DELETE FROM wl.schedule_jobs AS noted
            WHERE seq {db.sql.in_list("$1")} AND NOT {unfinished("noted.seq")}""",
        seqs,
    )
