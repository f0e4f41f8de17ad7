"""Ordinary Python as handlers, each under every executor that can run it."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Awaitable
from pathlib import Path

from wakeline import Abort, App, Retry, Snooze, current_job

app = App()
THRICE = Retry(attempts=3, backoff=0)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def on_own_loop(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(function(*args, **kwargs))

    return wrapper


def in_background(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *args, **kwargs)

    return wrapper


def shapes(note):
    """Callables of one argument. Each returns `note(argument)` if its body runs."""

    def blocking(item):
        return note(item)

    async def body(item):
        await asyncio.sleep(0)
        return note(item)

    async def with_first(_, item):
        return await body(item)

    async def forgets_to_await(item):
        return body(item)

    async def returns_a_task(item):
        return asyncio.create_task(body(item))

    class Object:
        async def __call__(self, item):
            return await body(item)

    class Later:
        def __init__(self, item):
            self.item = item

        def __await__(self):
            return body(self.item).__await__()

    return {
        "wrapped": logged(body),
        "wrapped-twice": logged(logged(body)),
        "own-loop": on_own_loop(body),
        "future": in_background(blocking),
        "lambda": lambda item: body(item),
        "awaitable": lambda item: Later(item),
        "partial": functools.partial(with_first, None),
        "partial-of-wrapped": functools.partial(logged(with_first), None),
        "object": Object(),
        "partial-of-object": functools.partial(Object()),
        "method": Object().__call__,
        "forgets-to-await": forgets_to_await,
        "returns-a-task": returns_a_task,
    }


@dataclasses.dataclass
class Point:
    x: int


@dataclasses.dataclass
class Shift:
    by: int

    def __hash__(self):
        return 0

    def __call__(self, item: Point) -> Awaitable[Point]:
        return asyncio.sleep(0, Point(item.x + self.by))


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class Speechless:
    def __repr__(self):
        raise Unprintable


class Row:
    def __await__(self):
        return asyncio.sleep(0, self).__await__()


class Lazy:
    @property
    def __class__(self):
        raise OSError("the database is away")


class Timeless(Snooze):
    def __init__(self):
        pass


async def fail(error):
    raise error


async def in_group(*errors):
    async with asyncio.TaskGroup() as group:
        for error in errors:
            group.create_task(fail(error))


async def after(callback, *arguments):
    asyncio.get_running_loop().call_soon(callback, *arguments)
    await asyncio.sleep(0.01)
    return "went on"


async def leaves_a_task():
    task = asyncio.create_task(fail(SystemExit(0)))
    await asyncio.wait([task])
    return "went on" if task.exception() else None


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def snoozes():
    if current_job().attempt < 5:
        await in_group(Snooze(0), Snooze(0.001))
    return "went on"


def circular():
    value = []
    value.append(value)
    return value


def failed(kind, attempts=3):
    return "dead_lettered", attempts, kind


WENT_ON = ("succeeded", 1, "went on")
MISFIT = failed("OutputMismatch", 1)
# What a handler does, and the job's state, attempts, and output or kind of failure.
ACTS = {
    "exit in gather": (lambda: asyncio.gather(fail(SystemExit(0))), failed("SystemExit")),
    "exit in shield": (lambda: asyncio.shield(fail(SystemExit())), failed("SystemExit")),
    "exit in a thread": (lambda: asyncio.to_thread(sys.exit), failed("SystemExit")),
    "exit in a group": (lambda: in_group(OSError(), SystemExit()), failed("SystemExit")),
    "exit in a stray task": (leaves_a_task, WENT_ON),
    "abort in a group": (lambda: in_group(OSError(), Abort("no")), failed("Abort", 1)),
    "abort in groups": (
        lambda: in_group(ExceptionGroup("inner", [Snooze(1), Abort("no")])),
        failed("Abort", 1),
    ),
    "snoozes in a group": (snoozes, ("succeeded", 5, "went on")),
    "snooze and error": (lambda: in_group(Snooze(0), OSError()), failed("ExceptionGroup")),
    "snooze with no delay": (lambda: fail(Timeless()), failed("AttributeError")),
    "cancels itself": (cancels_itself, failed("CancelledError")),
    "unprintable": (lambda: fail(Unprintable()), failed("Unprintable")),
    "returns an object": (object, MISFIT),
    "returns no repr": (Speechless, MISFIT),
    "returns an awaitable row": (Row, MISFIT),
    "returns a lazy proxy": (Lazy, MISFIT),
    "returns a circle": (circular, MISFIT),
    "returns a surrogate": (lambda: "\ud800", MISFIT),
    "returns nan": (lambda: float("nan"), MISFIT),
    "returns a generator": (lambda: (n for n in range(3)), MISFIT),
}
# The harness ends the test for this one.
INTERRUPTS = {
    "interrupt": (lambda: asyncio.gather(fail(KeyboardInterrupt())), failed("KeyboardInterrupt"))
}
# These need a loop that is Wakeline's own.
LOOP_ACTS = {
    "exit in a callback": (lambda: after(sys.exit, 0), WENT_ON),
    "stops the loop": (lambda: after(asyncio.get_running_loop().stop), WENT_ON),
}


async def act(what: str):
    return (ACTS | INTERRUPTS | LOOP_ACTS)[what][0]()


def misfit() -> int:
    return "seven"


@app.scope
@contextlib.contextmanager
def swallow():
    """Notes how the attempt ended, and lets no exception out."""
    ending = "success"
    try:
        yield
    except BaseException as error:
        ending = type(error).__name__
    if marks := os.environ.get("MARKS"):
        Path(marks, current_job().id).write_text(ending)


SHAPES = shapes(lambda item: item + 1)
for place, executor in {"here": None, "child": "process"}.items():
    options = {"executor": executor, "retry": THRICE}
    for name, function in {**SHAPES, "shift": Shift(1), "misfit": misfit}.items():
        app.job(f"{place}.{name}", **options)(function)
    app.job(f"{place}.async", **options)(act)
    app.job(f"{place}.def", **options)(logged(act))
