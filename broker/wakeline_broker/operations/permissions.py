"""Where a permission is checked: every operation names its own with `needs`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, TypeVar, cast

from wakeline_broker.access import Permission
from wakeline_broker.operations.caller import Caller

Operation = TypeVar("Operation", bound=Callable[Concatenate[Caller, ...], Any])

NEEDS: dict[str, tuple[Permission, ...]] = {}
"""By the operation's name, so that a front end can turn a caller away before it reads a request."""


def needs(*any_of: Permission) -> Callable[[Operation], Operation]:
    """The operation refuses a caller that has none of these."""

    def guard(operation: Operation) -> Operation:
        NEEDS[operation.__name__] = any_of

        @wraps(operation)
        def guarded(caller: Caller, /, *arguments: Any, **options: Any) -> Any:
            caller.principal.require(*any_of)
            return operation(caller, *arguments, **options)

        return cast(Operation, guarded)

    return guard
