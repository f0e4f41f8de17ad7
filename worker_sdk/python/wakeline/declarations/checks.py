"""Checks a declaration where it is written, and says how to mend it."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

from wakeline.declarations.definitions import Executor
from wakeline.errors import DefinitionError
from wakeline.limits import check_label
from wakeline.records.jobs import Retry


def check_declared_label(decorator: str, field: str, label: str) -> str:
    if callable(label):
        raise DefinitionError(
            f"@app.{decorator} needs an explicit {field}, so that renaming the function strands "
            f'nothing; write @app.{decorator}("{getattr(label, "__name__", field)}")'
        )
    return check_label(field, label)


def check_retry(retry: Retry | None) -> Retry | None:
    if retry is not None and not isinstance(retry, Retry):
        raise DefinitionError(f"retry is {retry!r}; write Retry(attempts=...)")
    return retry


def choose_executor(name: str, function: Callable[..., Any], wanted: Executor | None) -> Executor:
    _check_runs_when_called(f"job {name!r}", function)
    natural: Executor = "loop" if inspect.iscoroutinefunction(function) else "thread"
    if wanted is None or wanted in (natural, "process"):
        return wanted or natural
    if wanted in get_args(Executor):
        kind = "an `async def`" if wanted == "loop" else "a plain `def`"
        raise DefinitionError(f"job {name!r} has executor={wanted!r}, which needs {kind}")
    raise DefinitionError(f"job {name!r} has executor={wanted!r}; use loop, thread or process")


def check_observer(observer_id: str, function: Callable[..., Any]) -> None:
    _check_takes_one(f"observer {observer_id!r}", function, "Transition")


def check_change_handler(entity_type: str, function: Callable[..., Any]) -> None:
    _check_takes_one(f"the handler of {entity_type!r}", function, "Change")


def check_context_factory(role: str, factory: object) -> None:
    if inspect.isgeneratorfunction(factory) or inspect.isasyncgenfunction(factory):
        remedy = "decorate it with @contextlib.contextmanager or @contextlib.asynccontextmanager"
    elif not callable(factory) or inspect.iscoroutinefunction(factory):
        remedy = "pass a function that returns one"
    elif hasattr(type(factory), "__enter__") or hasattr(type(factory), "__aenter__"):
        remedy = "pass the function itself, without calling it"
    else:
        return
    raise DefinitionError(f"a {role} must make a context manager; {remedy}")


def _check_takes_one(what: str, function: Callable[..., Any], argument: str) -> None:
    _check_runs_when_called(what, function)
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise DefinitionError(f"{what} must take one argument, the {argument}") from None


def _check_runs_when_called(what: str, function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{what} is a generator, so its body would never run; use `return`")
