"""A worker that runs on its caller's event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import timedelta

from wakeline.app import App
from wakeline.errors import WakelineError
from wakeline.worker.lifecycle import Lifecycle
from wakeline.worker.loading import find_target
from wakeline.worker.options import Options, check_has_work
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.threads import uncancellable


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
        """True while the broker has accepted this worker and it is not stopping."""
        return self._lifecycle is not None and self._lifecycle.ready

    @property
    def has_stuck_handlers(self) -> bool:
        """Whether a handler that could not be stopped has outlived its attempt."""
        return self._lifecycle is not None and self._lifecycle.has_stuck_handlers

    def stop(self, *, now: bool = False) -> None:
        """Takes no more jobs, and hands back those still running after the grace, or `now`.

        Returns at once, and may be called from any thread.
        """
        if now:
            self._hurry.set()
        self._stop.set()

    async def run(self) -> None:
        """Works until stopped. Cancelling it is like `stop(now=True)`.

        Raises WakelineError if the broker refuses the worker or one of its observers.
        """
        if self._used:
            raise WakelineError("this worker has been run already; make a new one")
        self._used = True
        registry = self._app.registry
        check_has_work(registry)
        needs_target = any(job.executor == "process" for job in registry.jobs.values())
        target = self._target or (find_target(self._app) if needs_target else "")
        async with contextlib.AsyncExitStack() as lifespans:
            await enter(lifespans, registry.lifespans)
            self._lifecycle = Lifecycle(self._app, self._options, target, self._stop, self._hurry)
            ended = asyncio.wrap_future(_run_on_thread(self._lifecycle))
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError:
                self.stop(now=True)
                await ended
                raise
            finally:
                self.stop()


def _run_on_thread(lifecycle: Lifecycle) -> Future[None]:
    ended: Future[None] = uncancellable()

    def run() -> None:
        try:
            lifecycle.run()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=run, name="wakeline-lifecycle", daemon=True).start()
    return ended
