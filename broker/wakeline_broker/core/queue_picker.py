"""Which queue a worker should claim from next."""

import math
from collections.abc import Callable, Mapping

from wakeline_broker.contract import NEVER
from wakeline_broker.core.due_queues import DueQueues


class QueuePicker:
    """The queues that may have work for one kind of worker, and from when.

    An entry may be too early, which costs one empty claim. A missing one costs one poll interval.
    """

    def __init__(
        self, queues: tuple[str, ...], weights: tuple[int, ...], chance: Callable[[], float]
    ) -> None:
        self._weights = dict(zip(queues, weights, strict=False))
        # The lowest rank goes first. With weights, a rank is the service had so far; its random
        # start makes even a worker's very first claim follow the weights.
        self._rank: dict[str, float] = {queue: rank for rank, queue in enumerate(queues)}
        self._rank |= {q: -math.log(1 - chance()) / weight for q, weight in self._weights.items()}
        self._due = DueQueues()
        self._fruitless: set[str] = set()

    def add(self, queue: str, due_at: float | None) -> None:
        if due_at is not None and due_at < NEVER and (not self._rank or queue in self._rank):
            self._due.add(queue, due_at)

    def update(self, due: Mapping[str, float]) -> None:
        for queue, due_at in due.items():
            self.add(queue, due_at)

    def take(self, slots: int, now: float) -> tuple[str, int] | None:
        """Remove the queue to try next, and give it with its share of the free slots.

        Removing it before the claim keeps a hint that arrives during the claim from being lost.
        Without a list of queues, coming back in at the end is what makes them take turns.
        """
        due = self._due.at(now)
        queue = (
            min(due, key=self._precedence, default=None) if self._rank else next(iter(due), None)
        )
        if queue is None or queue in self._fruitless:
            self._fruitless.clear()
        if queue is None:
            return None
        if self._weights:
            slots = math.ceil(slots * self._weights[queue] / sum(self._weights[q] for q in due))
        self._due.remove(queue)
        return queue, slots

    def tried(self, queue: str, jobs: int) -> None:
        """A queue that had nothing lets the others go first once, however often it is hinted."""
        if jobs:
            self._fruitless.clear()
        elif self._rank:
            self._fruitless.add(queue)
        if jobs and self._weights:
            floor = self._rank[queue]  # A queue that had no work saves up no credit.
            self._rank = {other: max(rank, floor) for other, rank in self._rank.items()}
            self._rank[queue] += jobs / self._weights[queue]

    def next_due(self) -> float | None:
        return self._due.earliest()

    def _precedence(self, queue: str) -> tuple[bool, float]:
        return queue in self._fruitless, self._rank[queue]


def deal(free: Mapping[str, int], limit: int) -> list[str]:
    """Order up to `limit` free slots one worker after another, so that a few jobs spread out."""
    slots: list[str] = []
    dealt = 0
    while free and len(slots) < limit:
        rounds = min(min(free.values()) - dealt, limit)
        slots += list(free) * min(rounds, limit // len(free) + 1)
        dealt += rounds
        free = {worker: count for worker, count in free.items() if count > dealt}
    return slots[:limit]
