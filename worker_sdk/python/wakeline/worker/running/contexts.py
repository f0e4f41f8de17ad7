"""The context manager of a scope or a lifespan, held to what the worker needs of it."""

import inspect
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import Any

from wakeline.declarations.definitions import ContextFactory
from wakeline.errors import DefinitionError

# Every function that `contextmanager` returns has the same code.
_CONTEXTMANAGER = contextmanager(lambda: iter(())).__code__


def is_surely_sync(factory: ContextFactory) -> bool:
    """Of most factories, only a call tells what kind of context manager they make."""
    if isinstance(factory, type):
        return issubclass(factory, AbstractContextManager) and "__new__" not in vars(factory)
    return getattr(factory, "__code__", None) is _CONTEXTMANAGER


class AppContext:
    """Sees an exception and may raise another, but cannot swallow it.

    Otherwise a scope that only logs errors would turn each failed job into a success.
    """

    def __init__(self, factory: ContextFactory) -> None:
        self._name = getattr(factory, "__qualname__", factory)
        self._context: Any = factory()
        self.is_sync = isinstance(self._context, AbstractContextManager)
        self.is_async = isinstance(self._context, AbstractAsyncContextManager)
        if not (self.is_sync or self.is_async):
            if inspect.iscoroutine(self._context):
                self._context.close()
            raise DefinitionError(
                f"{self._name} returned a {type(self._context).__name__}, not a context manager; "
                "let it yield, under @contextlib.contextmanager or @contextlib.asynccontextmanager"
            )

    def __enter__(self) -> None:
        self._check_ran(self._context.__enter__())

    def __exit__(self, *error: object) -> None:
        self._check_ran(self._context.__exit__(*error))

    async def __aenter__(self) -> None:
        await self._context.__aenter__()

    async def __aexit__(self, *error: object) -> None:
        await self._context.__aexit__(*error)

    def _check_ran(self, value: object) -> None:
        if inspect.iscoroutine(value):
            value.close()
            raise DefinitionError(
                f"{self._name} has an async __enter__ or __exit__, which `with` never runs; "
                "name them __aenter__ and __aexit__"
            )
