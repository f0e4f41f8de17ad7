"""What lists and timelines show of jobs beyond their own records."""

from collections.abc import Sequence
from typing import NamedTuple

from wakeline_broker.access import Permission
from wakeline_broker.contract import Attempt, Inspection, Job, PayloadStart, Reason, Schedule
from wakeline_broker.operations import redaction
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.jobs import Description
from wakeline_broker.operations.permissions import needs

_PAYLOAD_START = 16 * 1024
_RUNS = 5


class AttemptView(NamedTuple):
    worker_id: str
    """Empty if it is not known."""
    waited: float | None
    """From when the job was due until this attempt started."""
    ran: float


@needs(Permission.VIEW)
async def list_attempts(caller: Caller, described: Description) -> dict[int, AttemptView]:
    """Each attempt that starts in the job's timeline, by number."""
    job, steps, store = described.job, described.timeline, caller.store
    caller.principal.require_queue(job.queue)
    stored: dict[int, Attempt] = {}
    if steps and isinstance(store, Inspection):
        stored = await caller.read(store.attempts, job.seq, steps[0].attempt)
    views = {}
    for index, step in enumerate(steps):
        if step.reason is not Reason.CLAIMED:
            continue
        worker_id, due_at = stored.get(step.attempt, Attempt("", None))
        if step.attempt == job.attempt:
            worker_id = job.worker_id or worker_id
        if due_at is not None and index:  # A job may be enqueued after its due time.
            due_at = max(due_at, steps[index - 1].time)
        ends = (later.time for later in steps[index + 1 :] if later.state is not step.state)
        ran = next(ends, caller.runtime.now()) - step.time
        views[step.attempt] = AttemptView(worker_id, due_at and step.time - due_at, ran)
    return views


@needs(Permission.VIEW_SENSITIVE)
async def get_payload_starts(caller: Caller, jobs: Sequence[Job]) -> dict[int, PayloadStart]:
    """By seq, for jobs that a listing gave."""
    seqs = [job.seq for job in jobs if caller.principal.reaches(job.queue)]
    if not (seqs and isinstance(store := caller.store, Inspection)):
        return {}
    return await caller.read(store.payload_starts, seqs, _PAYLOAD_START)


@needs(Permission.VIEW)
async def list_latest_runs(caller: Caller, schedules: Sequence[Schedule]) -> dict[str, list[Job]]:
    """The last few jobs of each schedule, by its id, newest first."""
    runs: dict[str, list[Job]] = {each.recurrence.id: [] for each in schedules}
    if isinstance(store := caller.store, Inspection):
        jobs = await caller.read(store.latest_runs, list(runs), _RUNS)
    else:
        ids = [each.last_job_id for each in schedules if each.last_job_id]
        jobs = await caller.read(store.load, ids=ids)
    # A schedule may have been declared for another queue when it made some of them.
    jobs = [job for job in jobs if caller.principal.reaches(job.queue)]
    for job in sorted(await redaction.failures(caller, jobs), key=lambda job: -job.seq):
        if job.origin and job.origin.schedule_id in runs:
            runs[job.origin.schedule_id].append(job)
    return runs
