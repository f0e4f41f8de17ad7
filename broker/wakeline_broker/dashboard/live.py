"""Keeps a page fresh: the page's own address, asked for as server-sent events.

An event comes every second, so that the browser can tell a quiet page from a frozen broker. It is
a new page, or `same`, or `slow` while a page is long in the drawing. `gone` and `renew` end it.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

_SECONDS = 1.0
_REST = 10
"""A stream rests this many times as long as its page took, so that jobs come first."""
_LIFETIME = 5.0
"""A stream has the cookies that it began with, so a host's sign-out shows only in the next one."""


def is_wanted(request: Request) -> bool:
    return request.headers.get("accept") == "text/event-stream"


def stream(draw: Callable[[], Awaitable[str | None]], closing: asyncio.Event) -> Response:
    """`draw` gives None once the page is gone, or the viewer may no longer see it."""

    async def events() -> AsyncIterator[str]:
        last, ends = "", time.monotonic() + _LIFETIME
        yield "retry: 2000\n\n"
        while time.monotonic() < ends:
            await asyncio.sleep(_SECONDS)
            if closing.is_set():
                return
            # Its own task, since a viewer who leaves must not interrupt a call of the store.
            started, drawing = time.monotonic(), asyncio.ensure_future(draw())
            while (await asyncio.wait([drawing], timeout=2 * _SECONDS))[1]:
                yield _event("slow")
            took = time.monotonic() - started
            if (page := drawing.result()) is None:
                yield _event("gone")
                return
            yield _event("same") if page == last else f"data: {json.dumps(page)}\n\n"
            last = page
            for _ in range(min(round(_REST * took / _SECONDS), 10) - 1):
                await asyncio.sleep(_SECONDS)
                if closing.is_set():
                    return
                yield _event("same")
        yield _event("renew")

    unbuffered = {"x-accel-buffering": "no"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=unbuffered)


def _event(name: str) -> str:
    return f"event: {name}\ndata:\n\n"
