"""Keeps the app's code from ending the event loop that all its handlers share.

asyncio lets SystemExit and KeyboardInterrupt out of any task or callback, and so out of the loop.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, TypeVar

from wakeline.worker.running import own_tasks

T = TypeVar("T")

EXITS = (SystemExit, KeyboardInterrupt)

log = logging.getLogger("wakeline.worker")


def run_to_end(loop: asyncio.AbstractEventLoop, main: Coroutine[Any, Any, T]) -> T:
    """Runs a loop of our own until `main` ends, even if a callback exits or stops the loop."""
    task, running = loop.create_task(main), True
    task.add_done_callback(lambda _: loop.stop() if running else None)
    while not task.done():
        if not run_until_stopped(loop, task) and not task.done():
            log.error("the app's code stopped the event loop, which other jobs need; going on")
    running = False
    return task.result()


def run_until_stopped(loop: asyncio.AbstractEventLoop, main: asyncio.Task[Any]) -> bool:
    """Like `run_forever`, but returns True in place of raising an exit."""
    try:
        loop.run_forever()
    except EXITS:
        if not main.done():
            log.exception("a task or a callback tried to end the process; going on")
        return True
    return False


def contain_exits_of_subtasks(loop: asyncio.AbstractEventLoop) -> None:
    """Works on anyone's loop. Tasks that no attempt or delivery started are left as they are."""
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
        own_tasks.shared_loops.add(loop)


def plain_task_starter(loop: asyncio.AbstractEventLoop) -> Callable[[Any], asyncio.Task[Any]]:
    """For the worker's own coroutines. It spares them our factory, but not the app's."""
    factory = loop.get_task_factory()
    if isinstance(factory, _TaskFactory) and factory.previous is None:
        return partial(asyncio.Task, loop=loop)
    return loop.create_task


class _TaskFactory:
    def __init__(self, previous: Callable[..., Any] | None) -> None:
        self.previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if (owner := own_tasks.current_owner()) and asyncio.iscoroutine(coroutine):
            coroutine = _Contained(coroutine)
        if self.previous:
            task = self.previous(loop, coroutine, **options)
        else:
            task = asyncio.Task(coroutine, loop=loop, **options)
        if owner:
            own_tasks.owners[task] = owner
        return task


class _Contained(Coroutine[Any, Any, Any]):
    """Raises an exit inside a group, which asyncio passes to whoever awaits the task.

    An `async def` around the coroutine would hide its frame from debuggers and from anyio, and
    would leave it unawaited if the task were cancelled before its first step.
    """

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        try:
            return self._coroutine.send(value)
        except EXITS as error:
            raise BaseExceptionGroup("a subtask tried to exit", [error]) from None

    def throw(self, *thrown: Any) -> Any:
        try:
            return self._coroutine.throw(*thrown)
        except EXITS as error:
            raise BaseExceptionGroup("a subtask tried to exit", [error]) from None

    def close(self) -> None:
        self._coroutine.close()

    def __next__(self) -> Any:
        return self.send(None)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)
