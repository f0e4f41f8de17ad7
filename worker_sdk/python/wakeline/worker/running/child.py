"""The program that runs process handlers, one attempt at a time, for the worker that started it."""

import asyncio
import contextlib
import inspect
import os
import signal
import sys
import threading
from collections import deque
from concurrent.futures import Future
from functools import partial

from wakeline.declarations.definitions import Registry
from wakeline.errors import WakelineError
from wakeline.v1.worker_pb2 import Lease, Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import running_job
from wakeline.worker.loading import load_app
from wakeline.worker.running import pipe
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.pending_updates import lease_ended
from wakeline.worker.running.scopes import call_in_thread, call_on_loop, enter
from wakeline.worker.running.threads import ThreadPool
from wakeline.worker.running.traced import span_starter


class Parent:
    """The child's end of the pipe, and so its handlers' way to the broker."""

    def __init__(self, connection: pipe.Pipe, loop: asyncio.AbstractEventLoop) -> None:
        self.attempts: asyncio.Queue[Attempt | None] = asyncio.Queue()
        self._pipe = connection
        self._loop = loop
        self._attempt: Attempt | None = None
        self._saves: deque[Future[None]] = deque()
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, name="wakeline-parent", daemon=True).start()

    def send_progress(self, token: str, fraction: float, message: str) -> None:
        with self._lock:
            if self._is_running(token):
                self._pipe.send(pipe.Progressed(fraction, message))

    def send_checkpoint(self, token: str, data: bytes) -> Future[None]:
        committed: Future[None] = Future()
        committed.set_running_or_notify_cancel()
        with self._lock:
            if not self._is_running(token):
                raise lease_ended()
            self._saves.append(committed)
            self._pipe.send(pipe.Save(data))
        return committed

    def finish(self, outcome: Outcome) -> None:
        with self._lock:
            self._attempt = None
            self._pipe.send(pipe.Finished(outcome.SerializeToString()))

    def _is_running(self, token: str) -> bool:
        return self._attempt is not None and self._attempt.lease.token == token

    def _listen(self) -> None:
        try:
            while True:
                self._receive(self._pipe.receive())
        finally:
            # The worker is dead, so its leases are about to go to others.
            os.killpg(0, signal.SIGKILL)

    def _receive(self, message: pipe.Message | None) -> None:
        match message:
            case pipe.Run(lease, checkpoint):
                self._attempt = Attempt(Lease.FromString(lease), self)
                self._attempt.resume(checkpoint)
                self._loop.call_soon_threadsafe(self.attempts.put_nowait, self._attempt)
            case pipe.Stop(reason) if attempt := self._attempt:
                attempt.ask_to_stop(reason)
            case pipe.Saved(None):
                self._saves.popleft().set_result(None)
            case pipe.Saved(error):
                self._saves.popleft().set_exception(WakelineError(error))
            case pipe.Leave():
                self._loop.call_soon_threadsafe(self.attempts.put_nowait, None)


async def _run(attempt: Attempt, registry: Registry, pool: ThreadPool) -> Outcome:
    running_job.set(attempt)
    span = start(attempt.lease) if (start := span_starter()) else None
    try:
        if not (job := registry.jobs.get(attempt.name)):
            raise WakelineError(f"importing the app does not declare the job {attempt.name!r}")
        call = partial(job.function, **attempt.begin(job))
        if inspect.iscoroutinefunction(job.function):
            value = await call_on_loop(registry.scopes, call)
        else:
            value = await call_in_thread(registry.scopes, call, pool)
        outcome = attempt.returned(job, value)
    except BaseException as error:
        outcome = attempt.raised(error)
    if span:
        span.end(outcome)
    return outcome


async def _serve(registry: Registry, parent: Parent, connection: pipe.Pipe) -> None:
    pool = ThreadPool()
    async with contextlib.AsyncExitStack() as lifespans:
        await enter(lifespans, registry.lifespans)
        while attempt := await parent.attempts.get():
            connection.send(pipe.Started())
            parent.finish(await asyncio.create_task(_run(attempt, registry, pool)))


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    # A service manager may signal every process. The worker decides when this one ends.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    connection = pipe.Pipe(descriptor)
    setup = connection.receive()
    assert isinstance(setup, pipe.Setup)
    sys.path[:] = setup.path
    with asyncio.Runner() as runner:
        parent = Parent(connection, runner.get_loop())
        try:
            with logs.inherited(setup.logs):
                app = load_app(setup.target, url=setup.url)
            runner.run(_serve(app.registry, parent, connection))
        except Exception as error:
            connection.send(pipe.Broken(failures.describe(error).SerializeToString()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
