"""Cancelling, requeueing and deleting jobs, a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

from msgspec.structs import asdict, replace

from wakeline_broker.contract import TERMINAL, Audit, Change, Graphs, Job, JobFilter, Span, State
from wakeline_broker.core import machine
from wakeline_broker.core.refusal import Cause, Refusal, no_such_job
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import changes, resends

BATCH = 1000
UNFINISHED = frozenset(State) - TERMINAL

Decision = Callable[[Job, float], Change | None]


@dataclass(frozen=True)
class Selection:
    jobs: JobFilter | Sequence[str]
    span: Span | None = None
    """Where an earlier batch stopped."""
    dry_run: bool = False

    def __str__(self) -> str:
        if isinstance(self.jobs, JobFilter):
            fields = asdict(self.jobs) | {"states": ",".join(sorted(self.jobs.states))}
            del fields["hides_parents"]
            named = [f"{field}={value!r}" for field, value in fields.items() if value]
            return " ".join(named) or "every job"
        return " ".join(self.jobs)


@dataclass
class Done:
    changed: list[Job] = field(default_factory=list)
    refused: dict[str, Refusal] = field(default_factory=dict)
    rest: Span | None = None
    earlier: frozenset[str] = frozenset()
    """The ids of the jobs that an earlier copy of the request changed. They are left alone."""

    @property
    def changed_ids(self) -> frozenset[str]:
        return self.earlier | {job.id for job in self.changed}


class Actions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store

    async def cancel(self, actor: str, selection: Selection) -> Done:
        audit = self._runtime.audit(actor, "jobs.cancel", str(selection))
        why_not = "there is nothing left to cancel"
        return await self.change(selection, UNFINISHED, machine.cancel, why_not, audit)

    async def requeue(self, actor: str, selection: Selection, spread: float = 0.0) -> Done:
        def decide(job: Job, now: float) -> Change | None:
            return machine.requeue(job, now + spread * self._runtime.chance())

        detail = f"spread over {spread:g} s" if spread else ""
        audit = self._runtime.audit(actor, "jobs.requeue", str(selection), detail)
        why_not = "only a dead-lettered, quarantined or cancelled job can be requeued"
        return await self.change(selection, machine.REQUEUEABLE, decide, why_not, audit)

    async def delete(self, actor: str, selection: Selection) -> Done:
        jobs, done = await self._select(selection, TERMINAL, "jobs.delete")
        for job in jobs:
            if job.state not in TERMINAL:
                done.refused[job.id] = _wrong_state(job, "cancel it first")
            elif job.origin and job.origin.workflow_id:
                why_not = f"it is a step of workflow {job.origin.workflow_id}, so delete that"
                done.refused[job.id] = _wrong_state(job, why_not)
        jobs = [job for job in jobs if job.id not in done.refused]
        store, seqs = self._store, [job.seq for job in jobs]
        deleted = [True] * len(jobs)
        if jobs and not selection.dry_run:
            audit = self._runtime.audit(actor, "jobs.delete", str(selection))
            deleted = await self._runtime.guard(store.delete(seqs, audit))
        elif jobs and isinstance(store, Graphs):
            needed = await self._runtime.operator_read(partial(store.depended_on, seqs))
            deleted = [seq not in needed for seq in seqs]
        done.changed += compress(jobs, deleted)
        spared = [job for job, gone in zip(jobs, deleted, strict=True) if not gone]
        for job in await self._reload(spared, done):
            why_not = (
                "an unfinished job depends on it" if job.state in TERMINAL else "cancel it first"
            )
            done.refused[job.id] = _wrong_state(job, why_not)
        return done

    async def change(
        self,
        selection: Selection,
        states: frozenset[State],
        decide: Decision,
        why_not: str,
        audit: Audit,
    ) -> Done:
        """Apply a decision to one batch. `states` are those in which it can change a job."""
        runtime = self._runtime
        jobs, done = await self._select(selection, states, audit.action)
        while jobs:
            now, pending = runtime.now(), []
            for job in jobs:
                if change := decide(job, now):
                    pending.append(change)
                else:
                    done.refused[job.id] = _wrong_state(job, why_not)
            applied = [True] * len(pending)
            if not selection.dry_run:
                applied = await changes.apply(runtime, pending, now, audit)
            done.changed += [c.after for c, held in zip(pending, applied, strict=True) if held]
            moved = [c.before for c, held in zip(pending, applied, strict=True) if not held]
            jobs = await self._reload(moved, done)
            if isinstance(selection.jobs, JobFilter):
                jobs = [job for job in jobs if selection.jobs.matches(job)]
        return done

    async def _reload(self, jobs: Sequence[Job], done: Done) -> list[Job]:
        """The jobs as they now stand. Those that have been deleted meanwhile are refused."""
        seqs = [job.seq for job in jobs]
        loaded = await self._runtime.guard(self._store.load(seqs=seqs)) if seqs else []
        left = {job.seq for job in loaded}
        done.refused |= {job.id: no_such_job(job.id) for job in jobs if job.seq not in left}
        return loaded

    async def _select(
        self, selection: Selection, states: frozenset[State], action: str
    ) -> tuple[list[Job], Done]:
        """One batch, oldest first, so that requeued jobs keep their order."""
        runtime, filter = self._runtime, selection.jobs
        earlier = resends.jobs_changed(action)
        if not isinstance(filter, JobFilter):
            ids = [job_id for job_id in filter if job_id not in earlier]
            jobs = await runtime.guard(self._store.load(ids=ids))
            absent = set(ids) - {job.id for job in jobs}
            done = Done(refused={job_id: no_such_job(job_id) for job_id in sorted(absent)})
            done.earlier = earlier.intersection(filter)
            return sorted(jobs, key=lambda job: job.seq), done

        span = selection.span or await self._all_so_far()
        filter = replace(filter, states=filter.states or states)
        found = await runtime.operator_read(lambda: self._store.find(filter, span, BATCH))
        jobs = [job for job in found.jobs if job.id not in earlier]
        return jobs, Done(rest=found.rest, earlier=earlier)

    async def _all_so_far(self) -> Span:
        newest = await self._runtime.guard(self._store.find(JobFilter(), Span(), 1))
        return Span(high=max((job.seq for job in newest.jobs), default=0), oldest_first=True)


def _wrong_state(job: Job, why_not: str) -> Refusal:
    state = "being cancelled" if job.cancel_requested else job.state
    return Refusal(Cause.WRONG_STATE, f"job {job.id} is {state}; {why_not}", field="id")
