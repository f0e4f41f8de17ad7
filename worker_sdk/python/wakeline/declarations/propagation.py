"""Context variables that travel from an enqueue into its handler, each as a header of its name."""

from collections.abc import Collection, Iterable, Mapping
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeAlias

from wakeline.errors import DefinitionError, Refused
from wakeline.limits import check_headers, check_label
from wakeline_protocol.bounds import TRACE_HEADERS

Variables: TypeAlias = Collection[ContextVar[Any]]

_UNSET = object()


def check_variables(given: Iterable[ContextVar[Any]]) -> list[ContextVar[Any]]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise DefinitionError(f"propagate is {given!r}; give a list of ContextVars")
    variables = list(given)
    for variable in variables:
        if not isinstance(variable, ContextVar):
            raise DefinitionError(f"propagate has {variable!r}; give the ContextVar itself")
        check_label("the name of a propagated variable", variable.name)
        if variable.name in TRACE_HEADERS:
            raise DefinitionError(
                f"the header {variable.name!r} is for traces; rename the variable"
            )
    return variables


def capture(variables: Variables) -> dict[str, str]:
    """The headers for the variables that are set here and now."""
    headers = {}
    for variable in variables:
        value = variable.get(_UNSET)
        # Not `isinstance`: a member of a StrEnum, say, would arrive as a plain string.
        if type(value) is str:
            headers[variable.name] = value
        elif value is not _UNSET and value is not _default_of(variable):
            raise _not_text(variable, value)
    return check_headers(headers) if headers else headers


def restore(variables: Variables, headers: Mapping[str, str]) -> None:
    """Call this in a context that ends with the handler."""
    for variable in variables:
        if variable.name in headers:
            variable.set(headers[variable.name])


def context_without(variables: Variables) -> Context:
    """A copy of the current context in which these are unset.

    Otherwise a worker that was started during a request would lend its values to every job.
    """
    context = Context()
    for variable, value in copy_context().items():
        if variable not in variables:
            context.run(variable.set, value)
    return context


def _default_of(variable: ContextVar[Any]) -> object:
    """A variable that has been set back to this need not travel: the handler finds the same."""
    try:
        return Context().run(variable.get)
    except LookupError:
        return _UNSET


def _not_text(variable: ContextVar[Any], value: object) -> Refused:
    held, remedy = f"the type {type(value).__name__}", "set it to str(...) of the value"
    if value is None:
        held, remedy = "None", "declare it with default=None, or reset it"
    message = f"the context variable {variable.name!r} holds {held}, but only text can travel"
    return Refused(f"{message}; {remedy}", field="headers")
