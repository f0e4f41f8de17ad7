"""A worker that runs on its caller's event loop."""

import asyncio
import atexit
import contextlib
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import timedelta

from wakeline.app import App
from wakeline.client.jobs import blocking
from wakeline.errors import WakelineError
from wakeline.worker import logs
from wakeline.worker.lifecycle import Lifecycle
from wakeline.worker.loading import find_target
from wakeline.worker.options import Options, check_can_work
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.limited_lifespans import limited_lifespans
from wakeline.worker.running.threads import result_of, uncancellable

# Workers that have stopped, and keep the leases of handlers that run on.
_outlived: set[Lifecycle] = set()


class Worker:
    """Runs an app's handlers and observers.

    Args:
        queues: Served in this order, or by weight if it is a mapping such as {"a": 3, "b": 1}.
            Empty means every queue, in turn.
        concurrency: How many jobs run at once.
        grace: How long running jobs have to finish after `stop`.
        burst: Stop once nothing that this worker can take is due or running.
        target: The app as `module:attribute`, for the processes of `executor="process"` handlers
            to import. By default it is looked for among the imported modules.
    """

    def __init__(
        self,
        app: App,
        *,
        queues: Iterable[str] = (),
        concurrency: int = 32,
        grace: float | timedelta = 25.0,
        burst: bool = False,
        target: str | None = None,
    ) -> None:
        self._app = app
        self._options = Options.checked(queues, concurrency, grace, burst)
        self._target = target
        self._stop = threading.Event()
        self._hurry = threading.Event()
        self._used = False
        self._lifecycle: Lifecycle | None = None

    @property
    def ready(self) -> bool:
        """True while the broker has accepted this worker, unless it is stopping or stuck."""
        return self._lifecycle is not None and self._lifecycle.ready

    @property
    def has_stuck_handlers(self) -> bool:
        """Whether a handler that could not be stopped has outlived its timeout or the grace."""
        return self._lifecycle is not None and self._lifecycle.has_stuck_handlers

    def stop(self, *, now: bool = False) -> None:
        """Takes no more jobs, and hands back those still running after the grace, or `now`.

        A thread cannot be stopped, so its job is handed back when it returns or the process exits.
        Returns at once, and may be called from any thread.
        """
        if now:
            self._hurry.set()
        self._stop.set()
        if self._lifecycle:
            self._lifecycle.wake()

    async def run(self) -> None:
        """Works until stopped. Cancelling it is like `stop(now=True)`.

        Raises WakelineError if the broker refuses the worker or one of its observers.
        """
        if self._used:
            raise WakelineError("this worker has been run already; make a new one")
        self._used = True
        registry = self._app.registry
        check_can_work(registry)
        needs_target = any(job.executor == "process" for job in registry.jobs.values())
        target = self._target or (find_target(self._app) if needs_target else "")
        blocking.attempts_on(asyncio.get_running_loop())  # So that a lifespan's long wait warns.
        async with contextlib.AsyncExitStack() as lifespans:
            with logs.set_up_by_app():
                await enter(lifespans, registry.lifespans)
                limited = await lifespans.enter_async_context(limited_lifespans(registry))
                await limited.enter_for_worker(self._options.queues)
            self._lifecycle = Lifecycle(self._app, self._options, target, self._stop, self._hurry)
            self._prepare(self._lifecycle)
            ended = asyncio.wrap_future(_run_on_thread(self._lifecycle))
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError:
                self.stop(now=True)
                await ended
                raise
            finally:
                self.stop()

    def _prepare(self, lifecycle: Lifecycle) -> None:
        """Called inside the lifespans, before any job."""


@atexit.register  # On import, so that it comes after the exit functions of an app loaded later.
def hand_back_before_exit() -> None:
    for lifecycle in _outlived.copy():
        lifecycle.hand_back()


def _run_on_thread(lifecycle: Lifecycle) -> Future[None]:
    ended: Future[None] = uncancellable()

    def end(error: BaseException | None) -> None:
        if ended.done():
            _outlived.discard(lifecycle)
        elif error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    def outlived() -> None:
        _outlived.add(lifecycle)
        end(lifecycle.error())

    def run() -> None:
        end(result_of(lambda: lifecycle.run(outlived))[1])

    threading.Thread(target=run, name="wakeline-lifecycle", daemon=True).start()
    return ended
