"""What changes once gevent or eventlet has replaced threads with greenlets.

gRPC waits in C, which would stop every greenlet. It has a mode for gevent, in which it does that
waiting in gevent's pool of ten real threads. It has none for eventlet, and `grpc.aio` has neither.
"""

import os
import sys
import time
from functools import cache

from wakeline.errors import WakelineError


def patched_by() -> str | None:
    """Asked anew each time, since a server may patch after it has imported the app."""
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched("threading"):
        return "gevent"
    if (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.is_monkey_patched("thread"):
        return "eventlet"
    return None


def cooperate() -> bool:
    """Call this before using gRPC. Returns whether threads are greenlets."""
    library = patched_by()
    if library == "eventlet":
        raise WakelineError(
            "eventlet has patched this process, and gRPC would freeze it; use gevent or threads, "
            "as with `gunicorn -k gevent` or `-k gthread`, or enqueue through an outbox"
        )
    if library:
        _enter_gevent_mode(os.getpid())
    return bool(library)


def let_grpc_rest() -> None:
    """Gevent's mode has a thread that ends soon after the last channel has closed.

    A child that was forked before then would hang at its exit. gRPC gives no way to join it.
    """
    if patched_by():
        time.sleep(0.05)


def require_threads(what: str, remedy: str) -> None:
    if library := patched_by():
        raise WakelineError(f"{what} cannot run in a process that {library} has patched; {remedy}")


@cache
def _enter_gevent_mode(pid: int) -> None:
    from grpc.experimental.gevent import init_gevent

    init_gevent()
