"""Keeps a task's cancellation from being lost in code that is not ours."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cancellable() -> Iterator[None]:
    """Raises CancelledError if the task was cancelled in the block, however the block ended.

    A handler may absorb a cancel, and so does gRPC when its call has just failed.
    """
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    try:
        yield
    except Exception as error:
        if task.cancelling() > before:
            raise asyncio.CancelledError from error
        raise
    if task.cancelling() > before:
        raise asyncio.CancelledError
