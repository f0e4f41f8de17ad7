"""Group commit without a timer."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.health import Health

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS = 10_000
# A write must cross a slow link well within the store's timeouts, or it would never succeed.
_BYTES = 2 * 1024 * 1024


class _Request(NamedTuple, Generic[Item, Result]):
    items: Sequence[Item]
    size: int
    answer: asyncio.Future[list[Result]]


class GroupCommit(Generic[Item, Result]):
    """A lone request is written at once. Those that arrive meanwhile share the next write."""

    def __init__(
        self, health: Health, write: Callable[[list[Item]], Awaitable[list[Result]]]
    ) -> None:
        self._health = health
        self._write = write
        self._waiting: OrderedDict[object, _Request[Item, Result]] = OrderedDict()
        self._writing = False

    def submit(self, items: Sequence[Item], size: int = 0) -> asyncio.Future[list[Result]]:
        """A result for each item. Requests are written in order, even if their callers leave."""
        answer: asyncio.Future[list[Result]] = asyncio.get_running_loop().create_future()
        if not items:
            answer.set_result([])
            return answer
        self._waiting[answer] = _Request(items, size, answer)
        if not self._writing:
            self._writing = True
            self._health.spawn(self._drain)
        return answer

    def withdraw(self, answers: Iterable[asyncio.Future[list[Result]]]) -> None:
        """Drop those of these requests whose write has not begun."""
        for answer in answers:
            self._waiting.pop(answer, None)

    async def _drain(self) -> None:
        while self._waiting:
            group = self._next_group()
            try:
                results = await self._write([item for each in group for item in each.items])
            except Refusal as refusal:
                # Those behind would each wait out the same outage in turn, and pile up.
                for request in [*group, *self._waiting.values()]:
                    if not request.answer.done():
                        request.answer.set_exception(refusal)
                        request.answer.exception()  # If its caller has left, asyncio need not log.
                self._waiting.clear()
                break
            start = 0
            for items, _, answer in group:
                if not answer.done():
                    answer.set_result(results[start : start + len(items)])
                start += len(items)
        self._writing = False

    def _next_group(self) -> list[_Request[Item, Result]]:
        group: list[_Request[Item, Result]] = []
        items = size = 0
        while self._waiting and items < _ITEMS:
            size += next(iter(self._waiting.values())).size
            if group and size > _BYTES:
                break
            group.append(self._waiting.popitem(last=False)[1])
            items += len(group[-1].items)
        return group
