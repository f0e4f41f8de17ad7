"""Keeps a page fresh: the page's own address, asked for as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

_SECONDS = 1.0
_REST = 10
"""A stream rests this many times as long as its page took, so that jobs come first."""


def is_wanted(request: Request) -> bool:
    return request.headers.get("accept") == "text/event-stream"


def stream(draw: Callable[[], Awaitable[str | None]], closing: asyncio.Event) -> Response:
    """`draw` gives None once the page is gone, or the viewer may no longer see it."""

    async def events() -> AsyncIterator[str]:
        last, pause = "", _SECONDS
        yield "retry: 2000\n\n"
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await closing.wait()
                return
            started = time.monotonic()
            # A viewer who leaves must not interrupt a call of the store.
            page = await asyncio.shield(draw())
            if page is None:
                yield "event: gone\ndata:\n\n"
                return
            pause = min(max(_SECONDS, _REST * (time.monotonic() - started)), 10 * _SECONDS)
            yield ":\n\n" if page == last else f"data: {json.dumps(page)}\n\n"
            last = page

    unbuffered = {"x-accel-buffering": "no"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=unbuffered)
