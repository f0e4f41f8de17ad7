"""Queues by the time at which they may have work."""

from collections import OrderedDict
from collections.abc import Collection
from heapq import heapify, heappop, heappush


class DueQueues:
    """Those that are due stand in line. The others wait in a heap, where they cost nothing."""

    def __init__(self) -> None:
        self._line: OrderedDict[str, float] = OrderedDict()
        self._later: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        """It also holds entries that an earlier time has replaced in `_later`."""

    def add(self, queue: str, due_at: float) -> None:
        """Of two times for one queue, the earlier counts."""
        if queue in self._line or (queue in self._later and self._later[queue] <= due_at):
            return
        self._later[queue] = due_at
        heappush(self._heap, (due_at, queue))
        if len(self._heap) > 2 * len(self._later) + 100:
            self._heap = [(time, each) for each, time in self._later.items()]
            heapify(self._heap)

    def at(self, now: float) -> Collection[str]:
        """The line, once all that are due have joined its end."""
        while (first := self._first_later()) and first[0] <= now:
            self._line[first[1]] = self._later.pop(first[1])
        return self._line.keys()

    def remove(self, queue: str) -> None:
        del self._line[queue]

    def earliest(self) -> float | None:
        """When the next queue is due. While there is a line, that is a time already past."""
        if self._line:
            return next(iter(self._line.values()))
        first = self._first_later()
        return first[0] if first else None

    def _first_later(self) -> tuple[float, str] | None:
        heap = self._heap
        while heap and self._later.get(heap[0][1]) != heap[0][0]:
            heappop(heap)
        return heap[0] if heap else None
