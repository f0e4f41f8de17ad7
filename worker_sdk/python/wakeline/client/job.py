"""A handler that can also be enqueued."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeAlias, TypeVar, Unpack, overload

from wakeline.client.enqueueing.enqueue import Call
from wakeline.client.enqueueing.options import Options, Template
from wakeline.client.jobs.handle import Client, Handle
from wakeline.codec import signature_of
from wakeline.declarations.definitions import JobDefinition
from wakeline.errors import ArgumentMismatch

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
# As an alias, or mypy would take its Any for doubt about which overload an async job fits.
_Coroutine: TypeAlias = Coroutine[Any, Any, T]


class Submitter(Client, Protocol):
    """What a job needs of the app that declared it."""

    def submit(self, call: Call[T]) -> Handle[T]: ...

    async def asubmit(self, call: Call[T]) -> Handle[T]: ...


class Job(Generic[P, R, T]):
    """What `@app.job` makes of a function with parameters P that returns R.

    T is the job's result: R itself, or what R gives when it is awaited.
    """

    def __init__(self, app: Submitter, definition: JobDefinition) -> None:
        functools.update_wrapper(self, definition.function, updated=())
        self.name = definition.name
        self.definition = definition
        self._app = app
        self._function: Callable[P, R] = definition.function
        self._template = Template.of(
            definition.name, definition.queue, {}, definition.signature.codec, definition.aliases
        )
        self._encode_arguments = definition.signature.encode_arguments
        self._decode_output = definition.signature.decode_output

    def __repr__(self) -> str:
        return f"Job({self.name!r})"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the function here and now. The broker is not involved."""
        return self._function(*args, **kwargs)

    def using(self, **options: Unpack[Options]) -> Self:
        """Returns the same job with these options on top of its present ones."""
        job = object.__new__(type(self))  # `copy.copy` would take a third of this method's time.
        vars(job).update(vars(self))
        job._template = self._template.using(options)
        return job

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[T]:
        """Checks and encodes the arguments, for `App.enqueue_many`. Nothing is sent."""
        try:
            return Call(self._template, self._encode_arguments(args, kwargs), self._decode_output)
        except ArgumentMismatch as error:
            strangers = kwargs.keys() - signature_of(self._function).parameters.keys()
            if option := min(strangers & Options.__optional_keys__, default=None):
                remedy = f"to set the option, write .using({option}=...) first"
                raise ArgumentMismatch(f"{error}; {remedy}") from None
            raise

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]:
        """Returns once the job is committed, or is written in the given transaction."""
        return self._app.submit(self.call(*args, **kwargs))

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]:
        """Returns once the job is committed. Concurrent calls share a request."""
        return await self._app.asubmit(self.call(*args, **kwargs))

    def handle(self, job_id: str) -> Handle[T]:
        """Follows a job that was enqueued earlier, or elsewhere."""
        return Handle(self._app, str(job_id), self._decode_output)


class JobDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, _Coroutine[T]], /) -> Job[P, _Coroutine[T], T]: ...

    @overload
    def __call__(self, function: Callable[P, T], /) -> Job[P, T, T]: ...
