"""The moves that a broker makes on a store with flow control or graphs."""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec.structs import replace

from wakeline_broker.contract import (
    FlowControl,
    Graphs,
    Lease,
    Limits,
    NewJob,
    Origin,
    Parent,
    Queue,
    Rejected,
    State,
    Store,
    Succeeded,
    Success,
    Workflow,
)
from wakeline_broker.core import machine
from wakeline_stores.conformance.moves import BOTH, NOW, get, id_of, labels_of, new, take, wanting


class FlowStore(Store, FlowControl, Protocol): ...


class GraphStore(Store, Graphs, Protocol): ...


async def limit(store: FlowControl, paused_until: float = 0.0, **limits: Any) -> None:
    [queue] = await store.queues("main") or [Queue("main")]
    assert await store.save_queue(
        Queue("main", queue.revision + 1, Limits(**limits), paused_until=paused_until)
    )


async def drain(store: Store, count: int = 100, now: float = NOW, **fields: Any) -> list[Lease]:
    """Claims until it has enough, or the store says that nothing more is due."""
    leases: list[Lease] = []
    for _ in range(100):
        claim = replace(wanting(count - len(leases), declarations=BOTH), **fields)
        claimed = await store.claim(claim, now)
        leases += claimed.leases
        if len(leases) == count or claimed.next_due is None or claimed.next_due > now:
            return leases
    raise AssertionError("the store keeps saying that work is due, and gives none")


async def run(store: Store, count: int = 100, now: float = NOW, **fields: Any) -> str:
    """The labels of the jobs that start, in order."""
    return " ".join(labels_of(await drain(store, count, now, **fields)))


async def finish(store: Store, label: str, **fields: Any) -> Succeeded:
    job = await get(store, label)
    answer = await store.succeed_many([Success(job.seq, job.attempt, job.worker_id, **fields)], NOW)
    assert answer.recorded == [True]
    return answer


def after(
    label: str, *parents: str, must_succeed: bool = True, workflow: str = "", **fields: Any
) -> NewJob:
    origin = Origin(workflow_id=workflow, step=label if workflow else "", parents=len(parents))
    edges = tuple(Parent(id_of(parent), must_succeed) for parent in parents)
    return new(label, origin=origin, parents=edges, **fields)


async def chain(store: Graphs, id: str, name: str = "report") -> list[str | None] | Rejected:
    """Each letter of the id is a step."""
    steps = [after(label, *id[:n][-1:], workflow=id) for n, label in enumerate(id)]
    return await store.enqueue_graph(steps, NOW, Workflow(id, name, NOW))


async def resolve(store: Graphs, batch: int = 100) -> int:
    """Resolves every edge that can be, and counts the jobs that stopped waiting."""
    moved = 0
    while (changes := await store.resolve_edges(machine.resolve, batch, NOW)) is not None:
        moved += sum(change.reason is not None for change in changes)
    return moved


async def states(store: Store, labels: str) -> list[State]:
    return [(await get(store, label)).state for label in labels]


async def run_in_order(store: Store, labels: Iterable[str], now: float = NOW) -> None:
    """Checks that these jobs start one at a time, each once the one before has succeeded."""
    for label in labels:
        if isinstance(store, Graphs):
            await resolve(store)
        assert await run(store, now=now) == label
        await finish(store, label)


async def release_child(store: GraphStore, parent: str) -> Lease:
    """Has the only due job succeed, and leases the child that waited for it."""
    await run_in_order(store, [parent])
    await resolve(store)
    [child] = await take(store)
    return child
