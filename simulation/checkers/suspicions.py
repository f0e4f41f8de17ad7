"""What each job's expiries say about it, worked out from the commits alone."""

from dataclasses import dataclass, field

from simulation.events import Commit
from wakeline_broker.contract import TERMINAL, Job, Reason, State

_CLEARS = (Reason.FAILED, Reason.TIMED_OUT, Reason.SNOOZED, Reason.SUSPENDED)
Held = tuple[int, int]
"""A lease, as its job's seq and attempt."""


def is_suspect(job: Job) -> bool:
    return job.expiries >= 2


def leases_of(worker_id: str, jobs: dict[int, Job]) -> list[Job]:
    return [j for j in jobs.values() if j.state is State.LEASED and j.worker_id == worker_id]


@dataclass
class Record:
    """A job's expiries in a row."""

    solitary: int = 0
    """Those that it suffered as a suspect, with no other lease lost beside it."""
    cornered: bool = False
    """Whether it suffered one as the only suspect on its worker. From then on it runs alone."""
    was_single: bool = False
    """Whether half of those that it last died among leaves room for no other suspect."""
    died_among: int = 0
    """How many leases were lost with its last, itself included. For a suspect, only suspects'."""
    lasted: float = 0.0
    """From its last claim to that lease's expiry."""


@dataclass
class Suspicions:
    records: dict[int, Record] = field(default_factory=dict)
    company: dict[Held, dict[Held, Job]] = field(default_factory=dict)
    """For each lease, the others that its worker has held meanwhile and has not reported on."""

    def of(self, job: Job) -> Record:
        return self.records.get(job.seq) or Record()

    def update(self, commit: Commit, jobs: dict[int, Job]) -> None:
        for before, after, transition in commit.moves:
            if before and after and after.expiries < before.expiries and not transition:
                self.records.pop(after.seq, None)  # A new entry has cleared it.
            if not (before and after and transition):
                continue
            if transition.reason is Reason.CLAIMED:
                self._claimed(after, leases_of(after.worker_id, jobs))
            elif transition.reason is Reason.EXPIRED:
                self._expired(before)
            elif transition.reason in (*_CLEARS, Reason.REQUEUED) or after.state in TERMINAL:
                self.records.pop(after.seq, None)
            reported = after.state is State.SUCCEEDED or after.receipt != before.receipt
            for other in self.company[_held(before)] if reported else ():
                self.company[other].pop(_held(before), None)

    def _claimed(self, job: Job, held: list[Job]) -> None:
        others = self.company[_held(job)] = {_held(j): j for j in held if j.seq != job.seq}
        for other in others:
            self.company.setdefault(other, {})[_held(job)] = job

    def _expired(self, job: Job) -> None:
        assert job.expires_at is not None
        assert job.started_at is not None
        record, company = self.records.setdefault(job.seq, Record()), self.company[_held(job)]
        record.lasted = job.expires_at - job.started_at
        record.died_among = 1 + len(company)
        if is_suspect(job):
            record.died_among = 1 + sum(map(is_suspect, company.values()))
            record.solitary += not company
            record.cornered |= record.died_among == 1 and record.was_single
        record.was_single = job.expiries > 0 and record.died_among < 4


def _held(job: Job) -> Held:
    return job.seq, job.attempt
