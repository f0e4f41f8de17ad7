"""Turns SIGTERM and SIGINT into calls on an ordinary thread."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextlib.contextmanager
def on_signals(react: Callable[[bool], None]) -> Iterator[None]:
    """Calls `react(False)` for the first signal, and `react(True)` for each later one.

    A loop's own signal handlers would wait for a blocked loop. These run between any two bytecodes
    of the main thread, which may hold any lock, so they only put to a queue that is reentrant.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: SimpleQueue[bool] = SimpleQueue()

    def relay() -> None:
        again = False
        while received.get():
            react(again)
            again = True

    previous = [signal.signal(number, lambda *_: received.put(True)) for number in _SIGNALS]
    threading.Thread(target=relay, name="wakeline-signals", daemon=True).start()
    try:
        yield
    finally:
        received.put(False)
        for number, handler in zip(_SIGNALS, previous, strict=True):
            signal.signal(number, handler)


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A process started in here gets neither signal until it calls `disregard`."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def disregard() -> None:
    """Unlike SIG_IGN, this does not pass on to the programs that this process starts."""
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
