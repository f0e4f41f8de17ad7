"""Records for finding jobs."""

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
