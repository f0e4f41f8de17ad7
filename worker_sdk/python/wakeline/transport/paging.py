"""A list that the broker hands out in pages."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from copy import copy
from typing import Any, Generic, TypeVar

from wakeline.errors import NotFound
from wakeline.transport.connection import Connected
from wakeline.transport.rpc import Method, Request, Response, Rpc

T = TypeVar("T", covariant=True)


class Listing(Generic[T]):
    """Read it with `for` or with `async for`. Pages are fetched as they are needed."""

    def __init__(
        self,
        app: Connected,
        method: Method[Request, Response],
        request: Request,
        items: Callable[[Response], Iterable[T]],
        *,
        patience: float | None = None,
        not_found: type[NotFound] = NotFound,
    ) -> None:
        def page(cursor: str) -> Rpc[Any]:
            paged: Any = copy(request)
            paged.cursor = cursor
            return app.connection.rpc(method, paged, patience=patience, not_found=not_found)

        self._page = page
        self._items: Callable[[Any], Iterable[T]] = items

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
