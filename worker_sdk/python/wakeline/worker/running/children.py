"""Runs attempts in child processes, which are reused until one has to be killed."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from wakeline.v1.types_pb2 import Failure
from wakeline.v1.worker_pb2 import Beat, Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import Uplink
from wakeline.worker.running import outcomes, pipe, stop_signals
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.subprocesses import kill_descendants

_POLL_SECONDS = 0.05
_LIFESPAN_EXIT_SECONDS = 3.0


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Children:
    def __init__(self, target: str, url: str) -> None:
        self._setup = pipe.Setup(target, url, [str(entry) for entry in sys.path], logs.settings())
        self._idle: deque[_Child] = deque()

    def run(
        self, attempt: Attempt, uplink: Uplink, start_clock: Callable[[], None]
    ) -> tuple[Outcome, bool]:
        """Blocks until the attempt ends, and also says whether one of its processes has ended.

        If it is interrupted, the child and all that it started are dead by then.
        """
        if attempt.reason:
            return outcomes.stopped(attempt), False
        child = self._take()
        try:
            match child.follow(attempt, uplink, start_clock):
                case pipe.Finished(outcome, subprocess_ended):
                    self._idle.append(child)
                    return Outcome.FromString(outcome), subprocess_ended
                case pipe.Broken(failure):
                    child.kill()
                    return outcomes.failed(attempt, Failure.FromString(failure)), True
        except (EOFError, OSError):
            pass
        ending = describe_exit(child.kill())
        if attempt.interrupted:
            return outcomes.stopped(attempt), True
        cause = failures.failure("ProcessDied", f"the handler's process {ending}")
        return outcomes.failed(attempt, cause), True

    def close(self) -> None:
        """Lets the idle children leave their lifespans, then kills what remains of them."""
        children = list(self._idle)
        self._idle.clear()
        for child in children:
            with contextlib.suppress(OSError):
                child.pipe.send(pipe.Leave())
        deadline = time.monotonic() + _LIFESPAN_EXIT_SECONDS
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(max(deadline - time.monotonic(), 0))
            child.kill()

    def _take(self) -> "_Child":
        while True:
            try:
                child = self._idle.pop()
            except IndexError:
                return _Child(self._setup)
            if child.process.poll() is None:
                return child
            child.kill()


class _Child:
    def __init__(self, setup: pipe.Setup) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs, stop_signals.held_back():
            # -P keeps the working directory from shadowing what the child imports before Setup.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "wakeline.worker.running.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.pipe = pipe.Pipe(ours.detach())
        self._setup: pipe.Setup | None = setup

    def follow(
        self, attempt: Attempt, uplink: Uplink, start_clock: Callable[[], None]
    ) -> pipe.Finished | pipe.Broken | None:
        """Relays between child and broker. Returns None if the child is dead or must die."""
        if self._setup:
            self.pipe.send(self._setup)
            self._setup = None
        self.pipe.send(
            pipe.RunAttempt(attempt.lease.SerializeToString(), attempt.encoded_checkpoint)
        )
        relayed = None
        while not attempt.interrupted:
            if (reason := attempt.reason) and reason is not relayed:
                self.pipe.send(pipe.Stop(relayed := reason))
            match message := self.pipe.receive(_POLL_SECONDS):
                case pipe.ClockStarted():
                    start_clock()
                case pipe.Send(beat, awaited=False):
                    uplink.send(Beat.FromString(beat))
                case pipe.Send(beat):
                    uplink.send(Beat.FromString(beat), committed := Future[None]())
                    self._relay_answer(attempt, committed)
                case pipe.Finished() | pipe.Broken():
                    return message
                case None if self.process.poll() is not None:
                    break  # Something that it forked holds the pipe open.
        return None

    def _relay_answer(self, attempt: Attempt, committed: Future[None]) -> None:
        while not attempt.interrupted:
            with contextlib.suppress(TimeoutError):
                error = committed.exception(_POLL_SECONDS)
                self.pipe.send(pipe.Saved(str(error) if error else None))
                return

    def kill(self) -> int:
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                # Or else the handler could take the death of a subprocess for its end, and go on.
                os.killpg(self.process.pid, signal.SIGSTOP)
            kill_descendants(self.process.pid)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.pipe.close()
        return self.process.wait()
