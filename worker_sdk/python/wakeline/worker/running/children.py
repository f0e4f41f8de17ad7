"""Runs attempts in child processes, which are reused until one is killed or recycled."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import psutil

from wakeline.v1.types_pb2 import Failure
from wakeline.v1.worker_pb2 import Beat, Outcome
from wakeline.worker import failures, logs
from wakeline.worker.context import Uplink
from wakeline.worker.recycling import Recycling
from wakeline.worker.running import outcomes, pipe, stop_signals
from wakeline.worker.running.attempt import Attempt
from wakeline.worker.running.subprocesses import kill_descendants

log = logging.getLogger("wakeline.worker")

_POLL_SECONDS = 0.05
_LIFESPAN_EXIT_SECONDS = 3.0
# No stop is under way, so a recycled child has longer.
_RECYCLED_EXIT_SECONDS = 15.0


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Children:
    def __init__(self, target: str, url: str, recycling: Recycling) -> None:
        self._recycling = recycling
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
                    self._put_back(child)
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
        children = list(self._idle)
        self._idle.clear()
        _dismiss(children, _LIFESPAN_EXIT_SECONDS)

    def _put_back(self, child: "_Child") -> None:
        """A recycled child ends before its slot is free, so that its successor has its memory."""
        child.jobs += 1
        pid, reason = child.process.pid, None
        if self._recycling:
            with contextlib.suppress(psutil.Error):
                reason = self._recycling.reason(psutil.Process(pid), child.jobs)
        if reason:
            log.info("replacing child process %d, as %s", pid, reason)
            _dismiss([child], _RECYCLED_EXIT_SECONDS)
        else:
            self._idle.append(child)

    def _take(self) -> "_Child":
        while True:
            try:
                child = self._idle.pop()
            except IndexError:
                return _Child(self._setup)
            if child.process.poll() is None:
                return child
            child.kill()


def _dismiss(children: list["_Child"], seconds: float) -> None:
    """Lets idle children leave their lifespans, then kills what remains of them."""
    for child in children:
        with contextlib.suppress(OSError):
            child.pipe.send(pipe.Leave())
    deadline = time.monotonic() + seconds
    for child in children:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.process.wait(max(deadline - time.monotonic(), 0))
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
        self.jobs = 0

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
