"""Jobs that wait for parents: storing them, and releasing them when their parents end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from wakeline_broker.contract import Graphs, NewJob, ParentOutput, Rejected, Workflow
from wakeline_broker.core import graphs, machine
from wakeline_broker.core.refusal import Refusal, unsupported
from wakeline_broker.shell.journals.subjobs import SubjobWriter
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import changes

_EDGES = 2000
_PARENTS = 2000
_OUTPUT_BYTES = 1024 * 1024


def graphs_of(runtime: Runtime) -> Graphs:
    if not isinstance(runtime.store, Graphs):
        raise unsupported("dependencies and workflows")
    return runtime.store


async def store_graph(
    runtime: Runtime, jobs: Sequence[NewJob], workflow: Workflow | None = None
) -> list[str | None] | Rejected:
    enqueue = graphs_of(runtime).enqueue_graph
    stored = await runtime.transfer(lambda: enqueue(jobs, runtime.now(), workflow), writing=True)
    runtime.hints.committed(changes.work_in(job for job in jobs if not job.parents))
    runtime.parent_ended.fire()  # Some parents may have ended already.
    return stored


class Dependencies:
    def __init__(self, runtime: Runtime, subjobs: SubjobWriter) -> None:
        self._runtime = runtime
        self._subjobs = subjobs

    async def enqueue(self, jobs: Mapping[int, NewJob]) -> dict[int, str | Refusal]:
        missing: set[str] = set()
        while True:
            arranged, refused = graphs.arrange(jobs, missing)
            stored = await store_graph(self._runtime, list(arranged.values()))
            if not isinstance(stored, Rejected):
                duplicates = zip(arranged, stored, strict=True)
                return {**refused, **{index: job_id for index, job_id in duplicates if job_id}}
            missing |= stored.missing_parents

    async def parents(self, job_id: str, start: int) -> list[ParentOutput]:
        store = graphs_of(self._runtime)
        return await self._runtime.transfer(
            lambda: store.parents(job_id, start, _PARENTS, _OUTPUT_BYTES)
        )

    async def run(self) -> None:
        """An owner waits for its subjobs as a child does for its parents, so it serves both."""
        runtime = self._runtime
        while isinstance(runtime.store, Graphs):
            with suppress(Refusal):
                while await self.release() | await self._subjobs.settle():
                    pass
            await runtime.parent_ended.wait(runtime.poll_interval)

    async def release(self) -> bool:
        """Resolve one batch of edges. False if there was none."""
        runtime = self._runtime
        resolving = graphs_of(runtime).resolve_edges(machine.resolve, _EDGES, runtime.now())
        made = await runtime.guard(resolving)
        if made:
            changes.announce(runtime, made)
        return made is not None
