"""The processes that handlers start: noticing that one has ended, and ending them all."""

import contextlib
import math
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

# A platform that signals every process may reach a handler's subprocess before the worker. So a
# failure that follows a subprocess's end waits this long, to see whether the worker is stopped.
SIGNAL_LAG_SECONDS = 1.0

_UNDERSTUDY = f"""
import sys
sys.stdin.read()
from {__name__} import kill_stopped_group
kill_stopped_group(int(sys.argv[1]))
"""


class SubprocessEndings:
    def __init__(self) -> None:
        self._seen = _trace_of_ended()
        self._seen_at = -math.inf

    def any_lately(self) -> bool:
        """Ask often: an ending counts from the call that first finds it."""
        now = time.monotonic()
        if (trace := _trace_of_ended()) != self._seen:
            self._seen_at, self._seen = now, trace
        return now - self._seen_at < SIGNAL_LAG_SECONDS


def _trace_of_ended() -> object:
    """Changes when a subprocess ends. A SIGCHLD handler would take that signal from the app."""
    unreaped = None
    # macOS has no waitid before Python 3.13.
    with contextlib.suppress(ChildProcessError, AttributeError):
        unreaped = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return resource.getrusage(resource.RUSAGE_CHILDREN), unreaped


def kill_descendants(pid: int) -> None:
    """Unlike a signal to a group, this reaches those that have a session of their own."""
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()


def kill_group_and_descendants(leader: int) -> None:
    with _finished_even_if_killed(leader):
        # Or else the leader could take the death of a subprocess for its end, and go on.
        signal_group(leader, signal.SIGSTOP)
        kill_stopped_group(leader)


def kill_stopped_group(leader: int) -> None:
    kill_descendants(leader)
    signal_group(leader, signal.SIGKILL)


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


@contextlib.contextmanager
def _finished_even_if_killed(leader: int) -> Iterator[None]:
    """A stopped process cannot notice that this one has died. So another stands by to kill it."""
    with contextlib.ExitStack() as stack:
        # A machine that is out of memory or of processes needs the kill all the more.
        with contextlib.suppress(OSError):
            command = [sys.executable, "-P", "-c", _UNDERSTUDY, str(leader)]
            understudy = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.enter_context(understudy)
            stack.callback(understudy.kill)
        yield
