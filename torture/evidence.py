"""A finished run's folder, as the invariants read it.

| Topic        | Written by | Fields                                                |
|--------------|------------|-------------------------------------------------------|
| batches      | enqueuers  | sent or acknowledged, size                            |
| acknowledged | enqueuers  | job                                                   |
| cancels      | enqueuers  | job, and the state and attempt in the broker's answer |
| orders       | enqueuers  | enqueuer, job with an ordered key                     |
| edges        | enqueuers  | workflow, child, after or after_end, parent           |
| skips        | workers    | schedule, first tick, last tick, count                |
| attempts     | workers    | job, attempt, how its handler ended                   |
| checkpoints  | workers    | job, attempt, saved or resumed, saving attempt, step  |
| sightings    | observers  | position, job, state, attempt, reason, when           |
| faults       | the run    | name, when                                            |
| incidents    | the run    | a complaint                                           |
| jobs         | the store  | job, name, queue, key, state, attempt, output         |
| feed         | the store  | position, job, state, attempt, reason, when, ordinal  |
| ticks        | the store  | schedule, tick, job                                   |
| schedules    | the store  | schedule, when it was created, its next tick          |

The store adds the skips that it still remembers.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from torture import journal

ENDED = ("succeeded", "dead_lettered", "quarantined", "cancelled")


class Stored(NamedTuple):
    name: str
    queue: str
    key: str
    state: str
    attempt: int
    output: str


class Step(NamedTuple):
    state: str
    attempt: int
    reason: str


class Move(NamedTuple):
    job: str
    queue: str
    key: str
    state: str
    reason: str
    when: float


# A million jobs have few distinct records between them, so they share those.
@cache
def _stored(name: str, queue: str, key: str, state: str, attempt: str, output: str) -> Stored:
    return Stored(name, queue, key, state, int(attempt), output)


@cache
def _step(state: str, attempt: str, reason: str) -> Step:
    return Step(state, int(attempt), reason)


class Evidence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, topic: str) -> Iterator[list[str]]:
        return journal.read(self._folder, topic)

    @cached_property
    def jobs(self) -> dict[str, Stored]:
        return {job: _stored(*fields) for job, *fields in self.read("jobs")}

    @cached_property
    def lives(self) -> dict[str, list[Step]]:
        """Each job's transitions, in the feed's order."""
        lives = defaultdict(list)
        for _, job, state, attempt, reason, *_ in self.read("feed"):
            lives[job].append(_step(state, attempt, reason))
        return dict(lives)

    @cached_property
    def moves(self) -> list[Move]:
        """The feed, less the default queue, which has no limits, ticks or dependencies."""
        jobs = {job: stored for job, stored in self.jobs.items() if stored.queue != "default"}
        return [
            Move(job, jobs[job].queue, jobs[job].key, state, reason, float(when))
            for _, job, state, _, reason, when, _ in self.read("feed")
            if job in jobs
        ]

    @cached_property
    def parents(self) -> dict[str, dict[str, str]]:
        """For each child that was to be sent, how it waits for each of its parents."""
        parents: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for _, child, kind, parent in self.read("edges"):
            parents[child][parent] = kind
        return dict(parents)
