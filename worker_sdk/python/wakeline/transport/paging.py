"""A list that the broker hands out in pages."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from wakeline.transport.connection import Rpc

T = TypeVar("T", covariant=True)


class Listing(Generic[T]):
    """Read it with `for` or with `async for`. Pages are fetched as they are needed."""

    def __init__(
        self, page: Callable[[str], Rpc[Any]], items: Callable[[Any], Iterable[T]]
    ) -> None:
        self._page = page
        self._items = items

    def __iter__(self) -> Iterator[T]:
        cursor = ""
        while True:
            response = self._page(cursor).result()
            yield from self._items(response)
            if not (cursor := response.next_cursor):
                return

    async def __aiter__(self) -> AsyncIterator[T]:
        cursor = ""
        while True:
            response = await self._page(cursor).aresult()
            for item in self._items(response):
                yield item
            if not (cursor := response.next_cursor):
                return
