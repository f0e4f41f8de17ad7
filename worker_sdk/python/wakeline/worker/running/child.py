"""The program that runs process handlers, one attempt at a time, for the worker that started it.

Its main thread reads each attempt from the pipe itself, so a plain `def` wakes no other thread.
"""

import _signal  # type: ignore[import-not-found]
import asyncio
import contextlib
import itertools
import os
import signal
import sys
import threading
from collections import deque
from concurrent.futures import Future
from typing import NoReturn

from wakeline.declarations.definitions import ContextFactory
from wakeline.errors import WakelineError
from wakeline.v1.journal_pb2 import JournalAnswer, JournalCall
from wakeline.v1.worker_pb2 import Beat, Lease, Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import lease_ended
from wakeline.worker.journal.link import Answered
from wakeline.worker.loading import load_app
from wakeline.worker.running import pipe, stop_signals
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.batch_call import BatchCall
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.limited_lifespans import limited_lifespans, make_runner
from wakeline.worker.running.main_thread import MainThread
from wakeline.worker.running.subprocesses import SubprocessEndings, kill_descendants


class Parent:
    """The child's end of the pipes, and so its handlers' way to the broker."""

    def __init__(self, work: pipe.Pipe, news: pipe.Pipe) -> None:
        self.work = work
        self._news = news
        self._attempt: Attempt | None = None
        self._stop: pipe.Stop | None = None
        self._calls: dict[int, Future[None]] = {}
        self._asked: dict[int, Answered] = {}
        self._lines: deque[Beat] = deque()
        self._call_numbers = itertools.count()
        self._sending = threading.Lock()
        self._stopping = threading.Lock()
        self._endings = SubprocessEndings()
        threading.Thread(target=self._listen, name="wakeline-parent", daemon=True).start()

    def next_attempt(self) -> Attempt | None:
        """None if the child is to leave."""
        try:
            order = self.work.receive()
        except (EOFError, OSError):
            _die_with_worker()
        if not isinstance(order, pipe.RunAttempt):
            return None
        lease = Lease.FromString(order.lease)
        items = [Attempt(Lease.FromString(each), self) for each in order.items]
        self._attempt = attempt = (
            BatchCall(lease, self, items) if items else _ChildAttempt(lease, self, order.checkpoint)
        )
        if self._stop:
            self._pass_on_stop()
        return attempt

    def send(self, beat: Beat, committed: Future[None] | None = None) -> None:
        if beat.HasField("log"):
            self._log(beat)
            return
        with self._sending:
            if self._attempt and self._attempt.speaks_for(beat.token):
                call = None
                if committed:
                    self._calls[call := next(self._call_numbers)] = committed
                self.work.send(pipe.Send(beat.SerializeToString(), call))
            elif committed:
                committed.set_exception(lease_ended())

    def _log(self, beat: Beat) -> None:
        """At once, as a kill gives no notice. A signal handler may log with the lock held."""
        self._lines.append(beat)
        while self._lines and self._sending.acquire(blocking=False):
            try:
                self._send_lines()
            finally:
                self._sending.release()

    def _send_lines(self) -> None:
        for _ in range(len(self._lines)):
            beat = self._lines.popleft()
            if self._attempt and self._attempt.speaks_for(beat.token):
                self.work.send(pipe.Send(beat.SerializeToString(), None))

    def ask(self, call: JournalCall, answered: Answered) -> None:
        with self._sending:
            if self._attempt and self._attempt.lease.token == call.token:
                self._asked[number := next(self._call_numbers)] = answered
                self.work.send(pipe.Ask(call.SerializeToString(), number))
                return
        answered(JournalAnswer(lost=True))

    def forget_calls(self, token: str) -> None:
        self._asked.clear()

    def pause_timeout(self, attempt: Attempt, paused: bool) -> None:
        with self._sending:
            if attempt is self._attempt:
                self.work.send(pipe.TimeoutPaused(paused))

    def start_clock(self, attempt: Attempt) -> None:
        with self._sending:
            self.work.send(pipe.ClockStarted())

    def finish(self, outcome: Outcome, stuck: bool = False) -> None:
        self.forget_calls(outcome.token)
        self.end(pipe.Finished(outcome.SerializeToString(), self._endings.any_lately(), stuck))

    def end(self, message: pipe.Finished | pipe.Broken) -> None:
        with self._sending:
            try:
                if self._lines:
                    self._send_lines()
                self._attempt = None
                self.work.send(message)
            except OSError:
                _die_with_worker()

    def _listen(self) -> None:
        try:
            while True:
                match self._news.receive():
                    case pipe.Stop() as stop:
                        self._stop = stop
                        self._pass_on_stop()
                    case pipe.Told(answer, number):
                        if answered := self._asked.pop(number, None):
                            answered(JournalAnswer.FromString(answer))
                    case pipe.Answer(call, None):
                        self._calls.pop(call).set_result(None)
                    case pipe.Answer(call, error):
                        self._calls.pop(call).set_exception(WakelineError(error))
        finally:
            _die_with_worker()

    def _pass_on_stop(self) -> None:
        with self._stopping:
            attempt, stop = self._attempt, self._stop
            if attempt and stop and attempt.lease.token == stop.token:
                attempt.ask_to_stop(stop.reason)


class _ChildAttempt(Attempt):
    _uplink: Parent

    def pause_timeout(self, paused: bool) -> None:
        """The worker keeps the clock."""
        if self.lease.timeout_seconds:
            self._uplink.pause_timeout(self, paused)


def _die_with_worker() -> NoReturn:
    """The worker is dead, so its leases are about to go to others."""
    try:
        kill_descendants(os.getpid())
        os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(1)


class _Server:
    def __init__(self, setup: pipe.Setup, parent: Parent, loop: asyncio.AbstractEventLoop) -> None:
        self._parent = parent
        self._ready = False
        self._leaving = loop.create_future()
        self._entered: set[tuple[ContextFactory, ...]] = {()}
        self._outcomes: list[Outcome] = []
        self._pool = MainThread(loop)
        with logs.inherited(setup.logs):
            self._registry = load_app(setup.target, url=setup.url).registry

    def serve(self) -> None:
        parent, pool = self._parent, self._pool
        pool.begin(self._hold_lifespans())
        pool.work_until(lambda: self._ready)
        while True:
            pool.wait_for(parent.work)
            if not (attempt := parent.next_attempt()):
                break
            parent.finish(self._run(attempt))
            del attempt  # An idle child must not keep a payload alive.
        self._leaving.get_loop().call_soon_threadsafe(self._leaving.set_result, None)
        pool.wait_for_main()

    async def _hold_lifespans(self) -> None:
        registry = self._registry
        async with contextlib.AsyncExitStack() as lifespans:
            with logs.set_up_by_app():
                await enter(lifespans, registry.lifespans)
            self._limited = await lifespans.enter_async_context(limited_lifespans(registry))
            self._runner = make_runner(registry, self._pool, self._parent.start_clock, self._finish)
            self._ready = True
            self._pool.wake()
            await self._leaving

    def _run(self, attempt: Attempt) -> Outcome:
        if attempt.name not in self._registry.jobs:
            raise WakelineError(f"the imported app does not declare the job {attempt.name!r}")
        if self._registry.limited_lifespans:
            needed = self._limited.needed_by(attempt.name, attempt.queue)
            if needed not in self._entered:
                self._pool.complete(self._limited.enter(needed))
                self._entered.add(needed)
        handlers, app_has_timer = _signal_handlers(), any(signal.getitimer(signal.ITIMER_REAL))
        if self._runner.needs_loop(attempt):
            self._pool.regain()
        self._runner.start([attempt])
        self._pool.work_until(self._outcomes.__len__)
        # End the handler's alarm, and its say over the worker's signals, as a script's end would.
        if not app_has_timer:
            signal.alarm(0)
        if _signal_handlers() != handlers:
            for number, handler in zip(stop_signals.SIGNALS, handlers, strict=True):
                _signal.signal(number, handler)
        return self._outcomes.pop()

    def _finish(self, attempt: Attempt, outcome: Outcome) -> None:
        if attempt.abandoned:  # Its handler may hold the main thread for good.
            self._parent.finish(outcome, stuck=True)
            return
        self._outcomes.append(outcome)
        self._pool.wake()


def _signal_handlers() -> list[object]:
    # Python 3.11's `signal.getsignal` raises and catches an error for each handler.
    return list(map(_signal.getsignal, stop_signals.SIGNALS))


def main(work_descriptor: int, news_descriptor: int) -> None:
    # A service manager may signal every process. The worker decides when this one ends.
    stop_signals.disregard()
    work = pipe.Pipe(work_descriptor)
    setup = work.receive()
    assert isinstance(setup, pipe.Setup)
    sys.path[:] = setup.path
    parent = Parent(work, pipe.Pipe(news_descriptor))
    # With a factory, the loop is not the thread's current one, which a `def` handler may want.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            _Server(setup, parent, runner.get_loop()).serve()
        except Exception as error:
            parent.end(pipe.Broken(failures.describe(error).SerializeToString()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
