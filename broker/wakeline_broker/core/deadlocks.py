"""Finds handlers that wait for a job which cannot end until they do.

A handler that waits keeps its worker's slot, and its place under its queue's and its key's limits.
Assume that no wait ever ends. Strike out each wait whose job could end even so, and repeat, since
its handler will then make room. The waits that remain are deadlocked.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from wakeline_broker.contract import Job, Limits, State, Worker


@dataclass(frozen=True, eq=False)
class Wait:
    """The running jobs in `blocked` cannot end before `awaited` has."""

    awaited: str
    blocked: Collection[str]
    has_timeout: bool


@dataclass(frozen=True)
class Facts:
    """Jobs and their parents by id, and limits by queue. A job that is missing is free to end."""

    jobs: Mapping[str, Job]
    parents: Mapping[str, Sequence[str]]
    limits: Mapping[str, Limits]
    workers: Sequence[Worker]


def deadlocks(waits: Collection[Wait], facts: Facts) -> dict[Wait, str]:
    """The waits to break, each with what stands in the way of its job."""
    untimed = [wait for wait in waits if not wait.has_timeout]
    stuck = _to_break(waits, facts)
    if len(untimed) == len(waits):
        return stuck
    timed = {wait: why for wait, why in stuck.items() if wait.has_timeout}
    return timed | _to_break(untimed, facts)


def _to_break(waits: Collection[Wait], facts: Facts) -> dict[Wait, str]:
    while True:
        held = _Held(waits, facts)
        stuck = {wait: why for wait in waits if (why := held.obstacle(wait.awaited))}
        if len(stuck) == len(waits):
            # In a chain of handlers it is enough to break the last link.
            return {wait: why for wait, why in stuck.items() if why != "cycle"} or stuck
        waits = stuck


class _Held:
    """What these waits hold for good, if none of them ends."""

    def __init__(self, waits: Collection[Wait], facts: Facts) -> None:
        blocked = (facts.jobs.get(each) for wait in waits for each in wait.blocked)
        self._running = {job.id: job for job in blocked if job and job.state is State.LEASED}
        self._slots = Counter(job.worker_id for job in self._running.values())
        self._in_queue = Counter(job.queue for job in self._running.values())
        self._in_key = Counter((job.queue, job.key) for job in self._running.values() if job.key)
        self._facts = facts
        self._obstacles: dict[str, str] = {}
        self._lacks_slots = cache(self._all_takers_are_full)

    def obstacle(self, job_id: str) -> str:
        """Empty if the job can end."""
        if job_id not in self._obstacles:
            job = self._facts.jobs.get(job_id)
            self._obstacles[job_id] = self._find(job) if job else ""
        return self._obstacles[job_id]

    def _find(self, job: Job) -> str:
        if job.state is State.AWAITING_PARENT:
            return "parent" if any(map(self.obstacle, self._facts.parents.get(job.id, ()))) else ""
        if job.state is not State.SCHEDULED:
            return "cycle" if job.id in self._running else ""
        limits = self._facts.limits.get(job.queue, Limits())
        in_key, in_queue = self._in_key[job.queue, job.key], self._in_queue[job.queue]
        obstacles = {
            "behind_key": limits.ordered and in_key,
            "key_limit": limits.per_key and in_key >= limits.per_key,
            "concurrency_limit": limits.concurrency and in_queue >= limits.concurrency,
            "slots": self._lacks_slots(job.name, job.queue),
        }
        return next((obstacle for obstacle, present in obstacles.items() if present), "")

    def _all_takers_are_full(self, name: str, queue: str) -> bool:
        """A worker that does not state its concurrency is never known to be full."""
        takers = [each for each in self._facts.workers if each.takes(name, queue)]
        return bool(takers) and all(0 < each.concurrency <= self._slots[each.id] for each in takers)
