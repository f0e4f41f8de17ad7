"""Chooses the steps that a workflow's page shows, however many it has."""

from collections.abc import Sequence

from wakeline_broker.contract import FAILED, Job, JobFilter, Span, State, Workflow
from wakeline_broker.dashboard import Reads
from wakeline_broker.dashboard.workflows.graph import Graph, lay_out

_LISTED = 10
_DRAWN = 100
_CENTRES = 4
_NEIGHBOURS = 6
_HOPS = 2
_INTERESTING = (FAILED, {State.LEASED}, {State.SCHEDULED}, {State.CANCELLED})


async def steps_that_matter(reads: Reads, workflow: Workflow) -> list[Job]:
    """The first that failed or else, in this order, that run, are ready or were cancelled."""
    for states in _INTERESTING:
        if count := sum(workflow.steps.get(state, 0) for state in states):
            return await _first(reads, workflow, frozenset(states), min(count, _LISTED))
    return []


async def draw(reads: Reads, workflow: Workflow, centres: Sequence[Job], whole: bool) -> Graph:
    """All of the graph if it fits on a screen, and otherwise what surrounds these steps."""
    total = sum(workflow.steps.values())
    if whole or not centres or total <= _DRAWN:
        steps = await _first(reads, workflow, frozenset(), min(total, _DRAWN))
        graph = lay_out(steps, await reads.edges(steps))
        if whole or not centres or graph.fits:
            return graph
    ring = list(centres[:_CENTRES])
    near = {step.seq: step for step in ring}
    for _ in range(_HOPS):
        ring = [job for job in await reads.neighbours(ring, _NEIGHBOURS) if job.seq not in near]
        near |= {step.seq: step for step in ring}
    steps = list(near.values())
    return lay_out(steps, await reads.edges(steps))


async def _first(
    reads: Reads, workflow: Workflow, states: frozenset[State], count: int
) -> list[Job]:
    filter = JobFilter(workflow_id=workflow.id, states=states)
    steps: list[Job] = []
    span: Span | None = Span(oldest_first=True)
    while span and len(steps) < count:
        found = await reads.jobs(filter, span, count - len(steps))
        steps += found.jobs
        span = found.rest
    return steps
