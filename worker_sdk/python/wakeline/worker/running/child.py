"""The program that runs process handlers, one attempt at a time, for the worker that started it."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from wakeline.declarations.definitions import Registry
from wakeline.errors import WakelineError
from wakeline.v1.worker_pb2 import Beat, Lease, Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import lease_ended
from wakeline.worker.loading import load_app
from wakeline.worker.running import pipe, stop_signals
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.limited_lifespans import limited_lifespans, make_runner
from wakeline.worker.running.main_thread import MainThread
from wakeline.worker.running.subprocesses import SubprocessEndings, kill_descendants


class Parent:
    """The child's end of the pipe, and so its handlers' way to the broker."""

    def __init__(self, connection: pipe.Pipe, loop: asyncio.AbstractEventLoop) -> None:
        self.attempts: asyncio.Queue[Attempt | None] = asyncio.Queue()
        self._pipe = connection
        self._loop = loop
        self._attempt: Attempt | None = None
        self._saves: deque[Future[None]] = deque()
        self._lock = threading.Lock()
        self._endings = SubprocessEndings()
        threading.Thread(target=self._listen, name="wakeline-parent", daemon=True).start()

    def send(self, beat: Beat, committed: Future[None] | None = None) -> None:
        with self._lock:
            if self._attempt and self._attempt.lease.token == beat.token:
                if committed:
                    self._saves.append(committed)
                self._pipe.send(pipe.Send(beat.SerializeToString(), awaited=bool(committed)))
            elif committed:
                committed.set_exception(lease_ended())

    def start_clock(self, attempt: Attempt) -> None:
        self._pipe.send(pipe.ClockStarted())

    def finish(self, outcome: Outcome) -> None:
        with self._lock:
            self._attempt = None
            self._pipe.send(pipe.Finished(outcome.SerializeToString(), self._endings.any_lately()))

    def _listen(self) -> None:
        try:
            while True:
                self._receive(self._pipe.receive())
        finally:
            # The worker is dead, so its leases are about to go to others.
            kill_descendants(os.getpid())
            os.killpg(0, signal.SIGKILL)

    def _receive(self, message: pipe.Message | None) -> None:
        match message:
            case pipe.RunAttempt(lease, checkpoint):
                self._attempt = Attempt(Lease.FromString(lease), self, checkpoint)
                self._loop.call_soon_threadsafe(self.attempts.put_nowait, self._attempt)
            case pipe.Stop(reason) if attempt := self._attempt:
                attempt.ask_to_stop(reason)
            case pipe.Saved(None):
                self._saves.popleft().set_result(None)
            case pipe.Saved(error):
                self._saves.popleft().set_exception(WakelineError(error))
            case pipe.Leave():
                self._loop.call_soon_threadsafe(self.attempts.put_nowait, None)


@contextlib.contextmanager
def _signals_restored() -> Iterator[None]:
    """Ends a handler's alarm, and its say over the worker's signals, as a script's end would."""
    handlers = {number: signal.getsignal(number) for number in stop_signals.SIGNALS}
    app_has_timer = any(signal.getitimer(signal.ITIMER_REAL))
    yield
    if not app_has_timer:
        signal.alarm(0)
    for number, handler in handlers.items():
        if signal.getsignal(number) is not handler:
            signal.signal(number, handler)


async def _serve(registry: Registry, parent: Parent, pool: MainThread) -> None:
    async with contextlib.AsyncExitStack() as lifespans:
        with logs.set_up_by_app():
            await enter(lifespans, registry.lifespans)
        limited = await lifespans.enter_async_context(limited_lifespans(registry))
        loop, ended = asyncio.get_running_loop(), asyncio.Queue[Outcome]()

        def finish(attempt: Attempt, outcome: Outcome) -> None:
            loop.call_soon_threadsafe(ended.put_nowait, outcome)

        runner = make_runner(registry, pool, parent.start_clock, finish)
        while attempt := await parent.attempts.get():
            if attempt.name not in registry.jobs:
                raise WakelineError(f"the imported app does not declare the job {attempt.name!r}")
            await limited.enter(limited.needed_by(attempt.name, attempt.queue))
            with _signals_restored():
                runner.start([attempt])
                outcome = await ended.get()
                await pool.regain()
            parent.finish(outcome)


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    # A service manager may signal every process. The worker decides when this one ends.
    stop_signals.disregard()
    connection = pipe.Pipe(descriptor)
    setup = connection.receive()
    assert isinstance(setup, pipe.Setup)
    sys.path[:] = setup.path
    # With a factory, the loop is not the thread's current one, which a `def` handler may want.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        parent = Parent(connection, runner.get_loop())
        pool = MainThread(runner.get_loop())
        try:
            with logs.inherited(setup.logs):
                app = load_app(setup.target, url=setup.url)
            pool.run(_serve(app.registry, parent, pool))
        except Exception as error:
            connection.send(pipe.Broken(failures.describe(error).SerializeToString()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
