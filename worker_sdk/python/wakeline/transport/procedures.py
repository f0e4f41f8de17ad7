"""Writes a client's logic once, for blocking callers and for coroutines.

A procedure is a generator that says `yield from` wherever a coroutine would say `await`: on an
`Rpc`, on `sleep`, or on another procedure. `run` blocks at each such place, and `arun` awaits.
"""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

Procedure: TypeAlias = Generator[tuple[Callable[[], Any], Callable[[], Awaitable[Any]]], Any, T]


def either(block: Callable[[], T], await_: Callable[[], Awaitable[T]]) -> Procedure[T]:
    """One step that is done in two ways. Its result or its error comes back to the procedure."""
    result: T = yield block, await_
    return result


def sleep(seconds: float) -> Procedure[None]:
    return either(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def run(procedure: Procedure[T]) -> T:
    try:
        block, _ = next(procedure)
        while True:
            try:
                result = block()
            except BaseException as error:
                block, _ = procedure.throw(error)
            else:
                block, _ = procedure.send(result)
    except StopIteration as end:
        return cast(T, end.value)


async def arun(procedure: Procedure[T]) -> T:
    try:
        _, await_ = next(procedure)
        while True:
            try:
                result = await await_()
            except BaseException as error:
                _, await_ = procedure.throw(error)
            else:
                _, await_ = procedure.send(result)
    except StopIteration as end:
        return cast(T, end.value)


def twins(
    function: Callable[P, Procedure[T]],
) -> tuple[Callable[P, T], Callable[P, Coroutine[Any, Any, T]]]:
    """A blocking function and a coroutine function, with the parameters of this one."""

    @functools.wraps(function)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        return run(function(*args, **kwargs))

    @functools.wraps(function)
    async def awaitable(*args: P.args, **kwargs: P.kwargs) -> T:
        return await arun(function(*args, **kwargs))

    return blocking, awaitable
