"""A statement runs on though its caller is cancelled, so these keep cancellation away from it."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def uninterrupted(work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """Run to the end even if the caller is cancelled, and then let a failure go unreported."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return asyncio.shield(task)


async def finish(work: Coroutine[Any, Any, None]) -> None:
    """Run to the end, and make even a caller that is cancelled wait for that."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
