"""Applies the core's changes, each as a compare-and-set."""

from collections.abc import Sequence
from itertools import compress

from wakeline_broker.contract import Audit, Change, HistoryPolicy, Job, Reason, State
from wakeline_stores.sql import locks
from wakeline_stores.sql.admin import audit as audit_log
from wakeline_stores.sql.admin import schedule_jobs
from wakeline_stores.sql.claiming import suspects
from wakeline_stores.sql.columns import pack
from wakeline_stores.sql.database import Database, Session, writes
from wakeline_stores.sql.history import feed, timelines
from wakeline_stores.sql.jobs import requeues
from wakeline_stores.sql.jobs.moves import TABLES, move
from wakeline_stores.sql.jobs.rows import BY_SEQ, select_jobs

_DETAILS = """
    INSERT INTO wl.details
        (seq, revision, failures, expiries, parents_left, receipt, failure, error)
    SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::int[], $4::int[], $5::int[], $6::text[],
                         $7::text[], $8::text[])
             AS new (seq, revision, failures, expiries, parents_left, receipt, failure, error)
    WHERE true ON CONFLICT (seq) DO UPDATE SET
        revision = excluded.revision, failures = excluded.failures, expiries = excluded.expiries,
        parents_left = excluded.parents_left, receipt = excluded.receipt,
        failure = excluded.failure, error = excluded.error
"""


class SqlChanges(Database):
    @writes
    async def apply(
        self, db: Session, changes: Sequence[Change], now: float, audit: Audit | None = None
    ) -> list[bool]:
        held = await self._lock(db, changes)
        seqs = [change.before.seq for change in changes]
        current = {job.seq: job for job in await select_jobs(db, BY_SEQ, seqs)}
        applied = []
        for change in changes:
            job = current.get(change.before.seq)
            applied.append(job is not None and change.holds_for(job))
            if applied[-1]:
                del current[change.before.seq]
        holding = list(compress(changes, applied))
        if requeued := [change.after for change in holding if change.reason is Reason.REQUEUED]:
            await requeues.start_over(db, self._hot, requeued, held)
            await schedule_jobs.note_requeued(db, requeued)
        await self._make(db, holding, now)
        await audit_log.record(db, audit, len(holding), (change.after.id for change in holding))
        return applied

    async def _lock(self, db: Session, changes: Sequence[Change]) -> set[str]:
        """Take every lock that the changes need, in order. Gives the named ones."""
        jobs = [change.before for change in changes]
        requeued = [change.before for change in changes if change.reason is Reason.REQUEUED]
        if any(job.origin and job.origin.in_graph for job in requeued):
            await self._hot.lock_graph(db)
        names = locks.queues(job.queue for job in jobs) | await requeues.locks_for(db, requeued)
        await self._hot.lock(db, names)
        for table in ("leases", "ended"):
            await locks.rows(db, table, [job.seq for job in jobs if TABLES[job.state] == table])
        return names

    async def _make(self, db: Session, changes: Sequence[Change], now: float) -> None:
        """Write changes that are known to hold, under their queues' locks."""
        await db.execute_many(_DETAILS, (_details(change.after) for change in changes))
        await suspects.save(db, changes)
        await db.execute_many(
            "UPDATE wl.leases SET cancel_requested = $2 WHERE seq = $1",
            [
                (c.after.seq, c.after.cancel_requested)
                for c in changes
                if c.after.state is State.LEASED
            ],
        )
        if moves := [change for change in changes if change.reason is not None]:
            await move(db, moves)
            detail = self.history_policy is HistoryPolicy.FAILURE_DETAIL
            await feed.append(db, feed.runs_of(moves, detail), now, self._history)
            if self._history:
                await timelines.append(db, moves, detail, now)


def _details(job: Job) -> tuple[object, ...]:
    failure = (pack(job.failure), job.failure and job.failure.searchable)
    return (
        job.seq,
        job.revision,
        job.failures,
        job.expiries,
        job.parents_left,
        job.receipt,
        *failure,
    )
