"""Ends a process that a handler forked when it leaves the handler, as a script's end would.

Otherwise it would go on as a second worker, and report an outcome for its parent's attempt.
"""

import contextlib
import os
import sys
import traceback
from typing import NoReturn

# How many forks lie between this process and the program's first. Cheaper to read than its id.
depth = 0


def _note_fork() -> None:
    global depth
    depth += 1


os.register_at_fork(after_in_child=_note_fork)


def end(error: BaseException | None) -> NoReturn:
    """Runs no scope's or lifespan's exit, and no exit function: they are the parent's."""
    status = 0 if error is None else 1
    try:
        if not isinstance(error, SystemExit):
            if error is not None:
                traceback.print_exception(error)
        elif error.code is None or isinstance(error.code, int):
            status = error.code or 0
        else:
            print(error.code, file=sys.stderr)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
    finally:
        os._exit(status & 0xFF)
