"""Catches the signals that stop a worker, in a way that no process started from here inherits."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_KEEP_SECONDS = 0.25

_forking = threading.local()


@dataclass(frozen=True)
class _Catcher:
    react: Callable[[int], object]

    def __call__(self, number: int, frame: object) -> None:
        self.react(number)


def catch(react: Callable[[int], object]) -> dict[int, Any]:
    """Returns the handlers that it replaced. Under `nohup`, SIGHUP stays ignored."""
    ignores_hangup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = (each for each in SIGNALS if each != signal.SIGHUP or not ignores_hangup)
    return {number: signal.signal(number, _Catcher(react)) for number in numbers}


def keep(loop: asyncio.AbstractEventLoop) -> None:
    """Keeps their present handlers, which an async job can replace, as it is on the main thread."""
    handlers = {each: handler for each in SIGNALS if callable(handler := signal.getsignal(each))}

    def restore() -> None:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        loop.call_later(_KEEP_SECONDS, restore)

    if threading.current_thread() is threading.main_thread():
        restore()


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A process started in here gets none of the signals until it calls `disregard`."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def disregard() -> None:
    """Unlike SIG_IGN, this does not pass on to the programs that this process starts."""
    catch(lambda number: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def _before_fork() -> None:
    # A pool may terminate a process that has only just begun. Its signal must wait for the reset.
    _forking.caught = [each for each in SIGNALS if isinstance(signal.getsignal(each), _Catcher)]
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _forking.caught)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_fork() -> None:
    if _forking.caught:
        signal.set_wakeup_fd(-1)  # It leads to the parent's event loop.
    for number in _forking.caught:
        as_in_a_script = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        signal.signal(number, as_in_a_script)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_fork)
