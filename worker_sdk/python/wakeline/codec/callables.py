"""Tells what calling something will do, whether it is a function, a partial or an object."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def called_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function or the class that a call reaches first."""
    while isinstance(function, partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function) or not callable(function):
        return function
    return type(function).__call__


def layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """What a call reaches first, and then each function that a decorator says it wraps."""
    yield (called := called_function(function))
    outer = function.func if isinstance(function, partial) else function
    if inner := getattr(outer, "__wrapped__", None) or getattr(called, "__wrapped__", None):
        yield from layers(inner)


def is_async(function: Callable[..., Any]) -> bool:
    """False for a `def` around an `async def`, which may block, or run a loop of its own."""
    return any(map(inspect.iscoroutinefunction, (function, called_function(function))))


def is_generator(function: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def annotated_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """What holds the annotations of the parameters that `inspect.signature` finds."""
    while isinstance(function, partial):
        function = function.func
    if (inner := getattr(function, "__wrapped__", None)) is None:
        return called_function(function)
    # A decorator has copied the annotations of a function, and may have changed them.
    return function if inspect.isroutine(inner) else annotated_function(inner)
