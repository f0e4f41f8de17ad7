"""Turns SIGTERM, SIGINT and SIGHUP into calls on an ordinary thread."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue

from wakeline.worker.running import stop_signals


@contextlib.contextmanager
def on_signals(react: Callable[[bool], None]) -> Iterator[None]:
    """Calls `react(False)` for the first signal, and `react(True)` for each later one.

    SIGHUP does not count towards a second: systemd and a closing terminal send it on top of one.

    A loop's own signal handlers would wait for a blocked loop. These run between any two bytecodes
    of the main thread, which may hold any lock, so they only put to a queue that is reentrant.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: SimpleQueue[int | None] = SimpleQueue()

    def relay() -> None:
        stopping, orders = False, 0
        while number := received.get():
            orders += number != signal.SIGHUP
            if not stopping or orders > 1:
                react(stopping)
            stopping = True

    previous = stop_signals.catch(received.put)
    threading.Thread(target=relay, name="wakeline-signals", daemon=True).start()
    try:
        yield
    finally:
        received.put(None)
        for number, handler in previous.items():
            signal.signal(number, handler)
