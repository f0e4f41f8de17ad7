"""Cancelling, requeueing and deleting jobs, a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress

from msgspec.structs import asdict, replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import (
    TERMINAL,
    Audit,
    Change,
    Graphs,
    Job,
    JobFilter,
    Reason,
    Span,
    State,
)
from wakeline_broker.core import graphs, limits, machine
from wakeline_broker.core.refusal import Cause, Refusal, no_such_job
from wakeline_broker.operations import confirmations, entity_changes, redaction, scope, search
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.jobs import load
from wakeline_broker.operations.permissions import needs
from wakeline_broker.shell import revival
from wakeline_broker.shell.writing import changes, resends
from wakeline_protocol.entity_changes import SUPERSEDED

BATCH = 1000
UNFINISHED = frozenset(State) - TERMINAL

_IDS = 1000

Decision = Callable[[Job, float], Change | None]


@dataclass(frozen=True)
class Selection:
    jobs: JobFilter | Sequence[str]
    span: Span | None = None
    """Where an earlier batch stopped."""
    dry_run: bool = False
    cutoff: confirmations.Cutoff | None = None
    """For a filter that the operator has confirmed."""


@dataclass
class Done:
    changed: list[Job] = field(default_factory=list)
    refused: dict[str, Refusal] = field(default_factory=dict)
    rest: Span | None = None
    earlier: frozenset[str] = frozenset()
    """The ids of the jobs that an earlier copy of the request changed. They are left alone."""


@needs(Permission.CANCEL)
async def cancel_job(caller: Caller, job_id: str) -> Job:
    """Gives the job as it then stands. One that has ended is left as it is."""
    done = await cancel_jobs(caller, Selection([limits.job_id("id", job_id)]))
    [job] = done.changed or [await load(caller, job_id)]
    if job.id != job_id:
        return await cancel_job(caller, job.id)
    [job] = await redaction.failures(caller, [job])
    return job


@needs(Permission.CANCEL)
async def cancel_jobs(caller: Caller, selection: Selection) -> Done:
    audit = caller.audit("jobs.cancel", _describe(caller, selection))
    why_not = "there is nothing left to cancel"
    return await change(caller, selection, UNFINISHED, machine.cancel, why_not, audit)


@needs(Permission.REQUEUE)
async def requeue_jobs(caller: Caller, selection: Selection, spread: float = 0.0) -> Done:
    def decide(job: Job, now: float) -> Change | None:
        return graphs.requeue(job, now + spread * caller.runtime.chance())

    detail = f"spread over {spread:g} s" if limits.duration("spread_seconds", spread) else ""
    audit = caller.audit("jobs.requeue", _describe(caller, selection), detail)
    why_not = "only a dead-lettered, quarantined or cancelled job can be requeued"
    done = await change(caller, selection, machine.REQUEUEABLE, decide, why_not, audit)
    if not selection.dry_run:
        await revival.revive_steps(caller.runtime)
    return done


@needs(Permission.DELETE)
async def delete_jobs(caller: Caller, selection: Selection) -> Done:
    jobs, done = await _select(caller, selection, TERMINAL, "jobs.delete")
    for job in jobs:
        if job.state not in TERMINAL:
            done.refused[job.id] = _wrong_state(job, "cancel it first")
        elif job.origin and job.origin.workflow_id:
            why_not = f"it is a step of workflow {job.origin.workflow_id}, so delete that"
            done.refused[job.id] = _wrong_state(job, why_not)
    jobs = [job for job in jobs if job.id not in done.refused]
    store, seqs = caller.store, [job.seq for job in jobs]
    deleted = [True] * len(jobs)
    if jobs and not selection.dry_run:
        audit = caller.audit("jobs.delete", _describe(caller, selection))
        deleted = await caller.runtime.guard(store.delete(seqs, audit))
    elif jobs and isinstance(store, Graphs):
        needed = await caller.read(store.depended_on, seqs)
        deleted = [seq not in needed for seq in seqs]
    done.changed = await redaction.failures(caller, list(compress(jobs, deleted)))
    spared = [job for job, gone in zip(jobs, deleted, strict=True) if not gone]
    for job in await _reload(caller, spared, done):
        why_not = "an unfinished job depends on it" if job.state in TERMINAL else "cancel it first"
        if job.state in TERMINAL and entity_changes.is_change(job):
            why_not += ", or it supersedes a failed or cancelled change that must be deleted first"
        done.refused[job.id] = _wrong_state(job, why_not)
    return done


async def change(
    caller: Caller,
    selection: Selection,
    states: frozenset[State],
    decide: Decision,
    why_not: str,
    audit: Audit,
) -> Done:
    """Apply a decision to one batch. `states` are those in which it can change a job."""
    jobs, done = await _select(caller, selection, states, audit.action)
    while jobs:
        now, pending = caller.runtime.now(), []
        for job in jobs:
            if not (decided := decide(job, now)):
                done.refused[job.id] = _wrong_state(job, why_not)
            elif decided.reason is Reason.REQUEUED and await entity_changes.is_superseded(
                caller, job
            ):
                done.refused[job.id] = _wrong_state(job, SUPERSEDED)
            else:
                pending.append(decided)
        applied = [True] * len(pending)
        if not selection.dry_run:
            applied = await changes.apply(caller.runtime, pending, now, audit)
        done.changed += [c.after for c, held in zip(pending, applied, strict=True) if held]
        moved = [c.before for c, held in zip(pending, applied, strict=True) if not held]
        jobs = await _reload(caller, moved, done)
        if isinstance(selection.jobs, JobFilter):
            wanted = _filter_in(caller, selection.jobs, states)
            jobs = list(filter(wanted.matches, jobs))
            jobs = await confirmations.covered(caller, jobs, wanted, selection.cutoff)
    done.changed = await redaction.failures(caller, done.changed)
    return done


async def _select(
    caller: Caller, selection: Selection, states: frozenset[State], action: str
) -> tuple[list[Job], Done]:
    """One batch of the caller's jobs, oldest first, so that requeued jobs keep their order."""
    store, guard, chosen = caller.store, caller.runtime.guard, selection.jobs
    earlier = resends.jobs_changed(action)
    if not isinstance(chosen, JobFilter):
        limits.integer("the number of ids, if there is no filter,", len(chosen), 1, _IDS)
        await scope.require_jobs(caller, "ids", chosen)
        ids = [job_id for job_id in dict.fromkeys(chosen) if job_id not in earlier]
        jobs = await guard(store.load(ids=ids))
        absent = set(ids) - {job.id for job in jobs}
        refused = {job_id: no_such_job(job_id) for job_id in sorted(absent)}
        jobs.sort(key=lambda job: job.seq)
        return jobs, Done(refused=refused, earlier=earlier.intersection(chosen))

    filter, cutoff = _filter_in(caller, chosen, states), selection.cutoff
    if (span := selection.span) is None:  # Jobs that are enqueued from now on are left out.
        newest = await guard(store.find(JobFilter(), Span(), 1))
        high = max((job.seq for job in newest.jobs), default=0)
        span = Span(high=min(high, cutoff.last_seq) if cutoff else high, oldest_first=True)
    found = await search.find(caller, filter, span, BATCH)
    jobs = [job for job in found.jobs if job.id not in earlier]
    jobs = await confirmations.covered(caller, jobs, filter, cutoff)
    return jobs, Done(rest=found.rest, earlier=earlier)


def _filter_in(caller: Caller, chosen: JobFilter, states: frozenset[State]) -> JobFilter:
    return replace(search.check_filter(caller, chosen), states=chosen.states or states)


async def _reload(caller: Caller, jobs: Sequence[Job], done: Done) -> list[Job]:
    """The jobs as they now stand. Those that have been deleted meanwhile are refused."""
    seqs = [job.seq for job in jobs]
    loaded = await caller.runtime.guard(caller.store.load(seqs=seqs)) if seqs else []
    left = {job.seq for job in loaded}
    done.refused |= {job.id: no_such_job(job.id) for job in jobs if job.seq not in left}
    return loaded


def _describe(caller: Caller, selection: Selection) -> str:
    """The target in the audit log."""
    if not isinstance(filter := selection.jobs, JobFilter):
        return " ".join(dict.fromkeys(filter))
    fields = asdict(filter) | {
        "states": ",".join(sorted(filter.states)),
        "queue": filter.queue or ",".join(sorted(caller.principal.queues or ())),
        "hides_parents": None,
    }
    return " ".join(f"{name}={value!r}" for name, value in fields.items() if value) or "every job"


def _wrong_state(job: Job, why_not: str) -> Refusal:
    state = "being cancelled" if job.cancel_requested else job.state
    return Refusal(Cause.WRONG_STATE, f"job {job.id} is {state}; {why_not}", field="id")
