"""Live output has no gaps, comes from the lease's holder before its outcome, and is read whole.

A handler emits 1, 2, 3 and so on. Its output may go back only at an item that says so.
"""

import json
from collections import defaultdict

from simulation.checkers.base import Checker, Knowledge, require, token_of
from simulation.events import Commit, Emitted, Read, Rewound
from simulation.system.journals import Item
from wakeline_broker.contract import Reason, State

_OWN_ENDS = (Reason.SUCCEEDED, Reason.SUSPENDED, Reason.FAILED, Reason.SNOOZED, Reason.ABORTED)


class Output(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._emitted: defaultdict[str, int] = defaultdict(int)
        """The last number of each lease."""
        self._items: dict[int, tuple[Item, ...]] = {}
        """It outlasts a purge, as a reader's answer may."""
        self._at_ends: set[tuple[int, int]] = set()
        """How many items each job had whenever it ended."""
        self._rewound_at = 0.0
        self._set_back: set[int] = set()
        """The jobs whose lease outlived a rewind, and so cannot know that it lost some items."""

    def see(self, event: object) -> None:
        match event:
            case Emitted(token, number):
                self._emitted[token] = number
            case Rewound():
                self._rewound_at = self._world.now()
                self._items |= {seq: self._mirror.journal(seq).items for seq in self._mirror.jobs}
                jobs = self._mirror.jobs.values()
                self._set_back.update(job.seq for job in jobs if job.state is State.LEASED)
            case Read() if event.began > self._rewound_at:
                self._read(event)
            case Commit():
                for seq, before, after in event.journals:
                    if before.items != after.items and seq in self._mirror.jobs:
                        self._grew(seq, before.items, after.items)
                for was, job, transition in event.moves:
                    if job and job.ended_at is not None:
                        self._at_ends.add((job.seq, len(self._mirror.journal(job.seq).items)))
                    if was and transition and transition.reason in _OWN_ENDS:
                        self._reported(was.seq, token_of(was))

    def _grew(self, seq: int, before: tuple[Item, ...], after: tuple[Item, ...]) -> None:
        job, self._items[seq] = self._mirror.jobs[seq], after
        require(after[: len(before)] == before, f"job {seq} lost some of its output")
        held = job.state is State.LEASED and after[-1].value <= self._emitted[token_of(job)]
        require(held, f"a stale lease added to the output of job {seq}")
        last = 0
        for position, item in enumerate(after, 1):
            follows = item.value == last + 1 or (item.restarted and item.value <= last)
            follows |= seq in self._set_back
            require(follows and item.position == position, f"the output of job {seq} is {after}")
            last = item.value

    def _reported(self, seq: int, token: str) -> None:
        stored = max((item.value for item in self._mirror.journal(seq).items), default=0)
        whole = stored >= self._emitted[token] or seq in self._set_back
        require(whole, f"lease {token} ended before its output was stored")

    def _read(self, read: Read) -> None:
        items = [
            Item(i.position, i.restarted, json.loads(i.value.data)) for i in read.response.items
        ]
        reached = read.after + len(items)
        stored = list(self._items.get(read.seq, ())[read.after : reached])
        require(items == stored, f"a reader of job {read.seq} got {items} in place of {stored}")
        whole = not read.response.ended or (read.seq, reached) in self._at_ends
        require(whole, f"a reader of job {read.seq} was told of its end after {reached} items")
