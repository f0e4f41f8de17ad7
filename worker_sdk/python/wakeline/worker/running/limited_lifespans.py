"""Lifespans for some queues or jobs only, each entered by the processes that run such a job.

A job can be enqueued to any queue, so a process may learn only from a lease that it needs one.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, TypeAlias

from wakeline.declarations.definitions import ContextFactory, Registry
from wakeline.errors import DefinitionError
from wakeline.v1.worker_pb2 import Outcome
from wakeline.worker import failures
from wakeline.worker.running import outcomes
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.runner import Runner
from wakeline.worker.running.threads import ThreadPool

_Variables: TypeAlias = dict[ContextVar[Any], Any]

_current: ContextVar["LimitedLifespans"] = ContextVar("wakeline.limited_lifespans")


@contextlib.asynccontextmanager
async def limited_lifespans(registry: Registry) -> AsyncIterator["LimitedLifespans"]:
    """Enter this inside the other lifespans, and make runners inside it."""
    for lifespan in registry.limited_lifespans:
        if unknown := min(lifespan.jobs - registry.jobs.keys(), default=None):
            raise DefinitionError(f"a lifespan is for the job {unknown!r}, which is not declared")
    async with contextlib.AsyncExitStack() as stack:
        _current.set(lifespans := LimitedLifespans(registry, stack))
        yield lifespans


class LimitedLifespans:
    """Holds each open in a task of its own, since some must be left where they were entered."""

    def __init__(self, registry: Registry, stack: contextlib.AsyncExitStack) -> None:
        self._registry = registry
        self._stack = stack
        self._outside = copy_context()
        self._entered: dict[ContextFactory, asyncio.Future[_Variables | BaseException]] = {}

    def needed_by(self, name: str, queue: str) -> tuple[ContextFactory, ...]:
        job = self._registry.jobs[name]
        return tuple(
            each.factory
            for each in self._registry.limited_lifespans
            if (queue in each.queues or not each.jobs.isdisjoint((job.name, *job.aliases)))
            and each.factory not in self._registry.lifespans
        )

    async def enter_for_worker(self, queues: Collection[str]) -> None:
        """Enters those of the jobs that are declared for these queues, and not for a child."""
        for job in list(self._registry.jobs.values()):
            if job.executor != "process" and (not queues or job.queue in queues):
                await self.enter(self.needed_by(job.name, job.queue))

    async def enter(self, factories: Iterable[ContextFactory]) -> _Variables:
        """Returns the context variables that they set. One that fails is tried again next time."""
        variables: _Variables = {}
        for factory in factories:
            if factory not in self._entered:
                self._open(factory, _with(variables, self._outside))
            result = await asyncio.shield(self._entered[factory])
            if isinstance(result, BaseException):
                raise result
            variables |= result
        return variables

    def _open(self, factory: ContextFactory, context: Context) -> None:
        entered = self._entered[factory] = asyncio.get_running_loop().create_future()
        leaving = asyncio.Event()

        async def hold() -> None:
            before = copy_context()
            async with contextlib.AsyncExitStack() as stack:
                try:
                    await enter(stack, [factory])
                except BaseException as error:
                    del self._entered[factory]
                    entered.set_result(error)
                    return
                self._stack.push_async_callback(leave)  # So the last entered is the first left.
                after = copy_context().items()
                entered.set_result(
                    {k: v for k, v in after if k not in before or before[k] is not v}
                )
                # A test's loop may end before its harness does, and then cancels its tasks.
                with contextlib.suppress(asyncio.CancelledError):
                    await leaving.wait()

        async def leave() -> None:
            leaving.set()
            await task

        task = asyncio.create_task(hold(), context=context)
        self._stack.callback(task.cancel)  # In case it is still being entered.


def _with(variables: _Variables, context: Context) -> Context:
    context = context.copy()
    for variable, value in variables.items():
        context.run(variable.set, value)
    return context


class _RunnerWithLimitedLifespans(Runner):
    """Passes each attempt to a runner that was made inside the lifespans that it needs."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._make_runner = partial(Runner, *arguments)
        self._lifespans = _current.get()
        self._runners: dict[tuple[ContextFactory, ...], Runner] = {(): self._make_runner()}

    def start(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            needed = self._lifespans.needed_by(attempt.name, attempt.queue)
            if runner := self._runners.get(needed):
                runner.start([attempt])
            else:
                asyncio.run_coroutine_threadsafe(self._enter_and_start(needed, attempt), self._loop)

    async def _enter_and_start(self, needed: tuple[ContextFactory, ...], attempt: Attempt) -> None:
        try:
            variables = await self._lifespans.enter(needed)
        except BaseException as error:
            attempt.note_error(error)
            self._finish(attempt, outcomes.failed(attempt, failures.describe(error)))
            return
        if needed not in self._runners:
            self._runners[needed] = _with(variables, self._context).run(self._make_runner)
        self._runners[needed].start([attempt])


def make_runner(
    registry: Registry,
    pool: ThreadPool,
    start_clock: Callable[[Attempt], None],
    finish: Callable[[Attempt, Outcome], None],
) -> Runner:
    kind = _RunnerWithLimitedLifespans if registry.limited_lifespans else Runner
    return kind(registry, pool, start_clock, finish)
