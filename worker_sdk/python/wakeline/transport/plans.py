"""Writes an operation once, for blocking callers and for coroutines.

A plan is a generator that yields each call that it needs, and is sent the response.
"""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeAlias, TypeVar

from wakeline.transport.connection import Rpc

P = ParamSpec("P")
T = TypeVar("T")

Plan: TypeAlias = Generator[Rpc[Any], Any, T]


def blocking(make_plan: Callable[P, Plan[T]]) -> Callable[P, T]:
    @functools.wraps(make_plan)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        plan, response = make_plan(*args, **kwargs), None
        while True:
            try:
                response = plan.send(response).result()
            except StopIteration as end:
                result: T = end.value
                return result

    return run


def awaitable(make_plan: Callable[P, Plan[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(make_plan)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        plan, response = make_plan(*args, **kwargs), None
        while True:
            try:
                response = await plan.send(response).aresult()
            except StopIteration as end:
                result: T = end.value
                return result

    return run
