"""The graphs capability: jobs that wait for parents, and workflows.

When a job with children ends, a marker commits with its outcome. A separate pass then resolves its
edges, so an outcome never waits on a wide fan-out and a crash in between loses nothing.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from wakeline_broker.contract.audit import Audit
from wakeline_broker.contract.jobs import Change, Content, Job, NewJob, State


class Workflow(Struct, frozen=True):
    id: str
    name: str
    enqueued_at: float
    seq: int = 0
    steps: Mapping[State, int] = {}
    """How many are in each state. Filled in by the store, like `seq` and `last_ended_at`."""
    last_ended_at: float | None = None


class Rejected(Struct, frozen=True):
    """Why nothing of a graph was stored."""

    missing_parents: frozenset[str] = frozenset()
    taken_ids: frozenset[str] = frozenset()


class Edge(Struct, frozen=True, gc=False):
    parent_id: str
    must_succeed: bool
    parent_state: State | None
    """Terminal. For a deleted parent it is SUCCEEDED if it did succeed, and otherwise None."""


class ParentOutput(Struct, frozen=True, gc=False):
    job_id: str
    name: str = ""
    step: str = ""
    state: State | None = None
    output: Content | None = None


Resolver = Callable[[Job, Sequence[Edge], float], Change]
"""The core's decision on a job that awaits parents, given edges that have just resolved."""

Reviver = Callable[[Sequence[Job], Mapping[int, set[int]], float], list[Change]]
"""The core's decision on which jobs come back. By seq, it is given the parents that block each:
those that had to succeed, and ended otherwise or were deleted with no record of success."""


@runtime_checkable
class Graphs(Protocol):
    """`purge` and `delete` then spare workflows' steps, and the parents of unfinished jobs.

    `purge` also spares the parents of failed and cancelled jobs, which may be requeued.
    A change that makes a terminal job await its parents again unresolves all its edges.
    Without this capability, parents and workflows are refused.
    """

    async def enqueue_graph(
        self, jobs: Sequence[NewJob], now: float, workflow: Workflow | None = None
    ) -> list[str | None] | Rejected:
        """As `enqueue`, for jobs that come after their parents. One with parents awaits them.

        A missing parent, or a stored job's id in a new workflow, rejects the whole batch. Sending a
        stored workflow again makes each job a duplicate. If a parent meets the holder of its unique
        key, its children wait for the holder.
        """

    async def resolve_edges(
        self, resolver: Resolver, limit: int, now: float
    ) -> list[Change] | None:
        """Resolve up to `limit` edges whose parent has ended, each once, and apply the changes.

        None means that there was nothing to do.
        """

    async def parents(
        self, job_id: str, start: int, limit: int, max_bytes: int
    ) -> list[ParentOutput]:
        """The job's parents in order from an index, until their outputs reach `max_bytes`."""

    async def depended_on(self, seqs: Sequence[int]) -> set[int]:
        """Those of these terminal jobs that have an unfinished child."""

    async def workflows(
        self, *, workflow_id: str = "", name: str = "", before: int = 2**63 - 1, limit: int = 1
    ) -> list[Workflow]:
        """The first `limit` that match and whose seq is below `before`, by falling seq."""

    async def delete_workflow(self, workflow_id: str, audit: Audit) -> bool:
        """Delete it with its steps, if all have ended and no unfinished job depends on one."""

    async def purge_workflows(self, ended_before: Mapping[State, float], now: float) -> int:
        """Delete a few workflows in which every step is past its state's time, and count them.

        One is spared while a job outside it that has not succeeded depends on a step.
        """


@runtime_checkable
class StoredSteps(Protocol):
    """Without this capability, a repeated workflow is not compared with the stored one."""

    async def steps(self, workflow_id: str, ids: Sequence[str]) -> list[NewJob]:
        """Those of these jobs that are its steps, in any order.

        Each has its id, name, queue, payload, key, tags, origin and, in any order, parents.
        """


@runtime_checkable
class Revivals(Protocol):
    """A change with `marks_children` then marks each cancelled child that needs its job's success.

    Without this capability, requeueing a step does not bring back those cancelled because of it.
    """

    async def revive(self, reviver: Reviver, limit: int, now: float) -> list[Change] | None:
        """Decide on up to `limit` marked jobs, apply the changes and drop those marks, at once.

        It may add descendants of theirs to the batch. None means that nothing was marked.
        """


@runtime_checkable
class WorkflowSearch(Protocol):
    """Without this capability, a search reads every workflow, and a step is drawn alone."""

    async def find_workflows(
        self, name_contains: str, having: Collection[State], before: int, limit: int
    ) -> list[Workflow]:
        """As `workflows`, for those with this in their name, whatever the case of ASCII letters.

        Given states, none of them SUCCEEDED, it may leave out those with no step in any of them.
        """

    async def neighbours(self, seqs: Sequence[int], limit: int) -> list[int]:
        """The seqs of up to `limit` parents of these jobs, and of as many children."""
