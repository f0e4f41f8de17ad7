"""Workflows that hang from an acknowledged job, which may be waiting, running or over by then."""

from collections.abc import Sequence
from random import Random

from torture.handlers import app, doomed, failing, journal, plain
from wakeline.client.enqueueing.enqueue import Call
from wakeline.client.jobs.handle import Handle


def step(rng: Random, queue: str = "graphs") -> Call[str]:
    [job] = rng.choices((plain, failing, doomed), (7, 2, 1))
    return job.using(queue=queue).call()


async def chain(root: Handle[str], rng: Random) -> None:
    graph, last = _Graph("chain"), root
    for _ in range(3):
        last = graph.add(step(rng), "after", [last])
    graph.add(step(rng), "after_end", [last])
    await graph.enqueue()


async def fan_in(root: Handle[str], rng: Random) -> None:
    graph = _Graph("fan-in")
    queues = ("graphs", "graphs", "graphs", "limited")
    middle = [graph.add(step(rng, queue), "after", [root]) for queue in queues]
    graph.add(step(rng), "after", middle)
    graph.add(step(rng), "after_end", middle)
    await graph.enqueue()


class _Graph:
    """Journals its edges before it is sent, so the checker need not take the store's word."""

    def __init__(self, name: str) -> None:
        self._flow = app.workflow(name)
        self._steps: list[str] = []

    def add(self, call: Call[str], kind: str, parents: Sequence[Handle[str]]) -> Handle[str]:
        flow = self._flow
        new = (
            flow.add(call, after=parents) if kind == "after" else flow.add(call, after_end=parents)
        )
        self._steps.append(new.id)
        journal("edges").write("".join(f"{flow.id}\t{new.id}\t{kind}\t{p.id}\n" for p in parents))
        return new

    async def enqueue(self) -> None:
        journal("batches").write(f"sent\t{len(self._steps)}\n")
        await self._flow.aenqueue()
        journal("acknowledged").write("".join(f"{job}\n" for job in self._steps))
        journal("batches").write(f"acknowledged\t{len(self._steps)}\n")
