"""Records for finding jobs."""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from wakeline_broker.contract.jobs import FAILED, Job, State

NAMES_A_PARENT = "parentfailed: parent "
"""How the searchable text of such a failure begins. The id follows."""
ID_LENGTH = 36


class JobFilter(Struct, frozen=True, omit_defaults=True):
    """Selects jobs. An empty field matches everything."""

    states: frozenset[State] = frozenset()
    queue: str = ""
    name: str = ""
    key: str = ""
    tag: str = ""
    error: str = ""
    error_group: str = ""
    since: float = 0.0
    until: float = 0.0
    workflow_id: str = ""
    hides_parents: bool = False
    """`error` is not matched against the id in a failure that names the job's parent."""

    # A store may ignore these. The broker checks `matches_run` on each job that it is given.
    worker_id: str = ""
    schedule_id: str = ""
    min_duration: float = 0.0
    max_duration: float = 0.0
    id_suffix: str = ""
    now: float = 0.0
    """The time up to which a running job's duration is counted. The broker sets it."""

    def matches(self, job: Job) -> bool:
        failure = job.failure
        group = failure.group if failure and self.error_group and job.state in FAILED else ""
        text = failure.searchable if failure else ""
        if self.hides_parents and text.startswith(NAMES_A_PARENT):
            text = NAMES_A_PARENT + text[len(NAMES_A_PARENT) + ID_LENGTH :]
        return (
            (not self.states or job.state in self.states)
            and self.queue in ("", job.queue)
            and self.name in ("", job.name)
            and self.key in ("", job.key)
            and self.tag in ("", *job.tags)
            and self.error.casefold() in text
            and self.error_group == group
            and job.enqueued_at >= self.since
            and (not self.until or job.enqueued_at < self.until)
            and self.workflow_id in ("", job.origin and job.origin.workflow_id)
            and self.matches_run(job)
        )

    def matches_run(self, job: Job) -> bool:
        """The part of `matches` that a store may leave to the broker."""
        if self.min_duration or self.max_duration:
            if job.started_at is None:
                return False
            duration = (job.ended_at or self.now) - job.started_at
            if not (self.min_duration or -inf) <= duration <= (self.max_duration or inf):
                return False
        return (
            self.worker_id in ("", job.worker_id)
            and self.schedule_id in ("", job.origin and job.origin.schedule_id)
            and job.id.endswith(self.id_suffix)
        )


class Span(Struct, frozen=True):
    """A range of seqs, with both ends, and the direction in which to go through it."""

    low: int = 1
    high: int = 2**63 - 1
    oldest_first: bool = False

    def through(self, seq: int) -> "Span":
        return replace(self, high=seq) if self.oldest_first else replace(self, low=seq)

    def beyond(self, seq: int) -> "Span":
        return replace(self, low=seq + 1) if self.oldest_first else replace(self, high=seq - 1)


class Found(Struct, frozen=True):
    jobs: list[Job]
    rest: Span | None
    """What is left to search. None only if nothing there matches."""


class ErrorGroup(Struct, frozen=True):
    """Dead-lettered and quarantined jobs with one name and one `Failure.group`."""

    name: str
    error: str
    jobs: int
    example_job_id: str
    """The one with the highest seq."""
    example_ended_at: float
