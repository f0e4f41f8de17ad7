"""Stops a handler that catches whatever unwinds it and calls again, as `except:` in a loop does.

No exception can end such a loop. So its attempt ends without it, and its last call never returns.
"""

import asyncio
import threading
import time
from typing import Any

from wakeline.transport.procedures import arun, run
from wakeline.worker.journal.state import Journal

_ROUNDS = 100
_PAUSE_SECONDS = 0.002

# Collecting a task would throw GeneratorExit into its loop.
_parked: set[asyncio.Task[Any]] = set()


def hold_thread(journal: Journal) -> None:
    """Call this before a blocking call of an attempt that has ended."""
    thread = threading.current_thread()
    if not _has_run_away(journal, thread):
        return
    if thread.name == "wakeline-handler" or thread is threading.main_thread():
        run(journal.host.abandon_handler())
        threading.Event().wait()
    # The app's own thread may be a pool's, which is refused once for each of many functions.
    time.sleep(_PAUSE_SECONDS)


async def hold_task(journal: Journal) -> None:
    """Await this before an async call of an attempt that has ended."""
    if asyncio._get_running_loop() is None:  # The interpreter is closing the coroutine.
        await asyncio.sleep(0)
    if (task := asyncio.current_task()) and _has_run_away(journal, task):
        _parked.add(task)
        # It would swallow a cancel too, so a loop that closes must not wait for it.
        asyncio._unregister_task(task)
        await arun(journal.host.abandon_handler())
        await task.get_loop().create_future()


def _has_run_away(journal: Journal, caller: object) -> bool:
    """Counts each caller apart, since thousands of tasks may each be refused once."""
    with journal.lock:
        journal.late_calls[caller] += 1
        return journal.late_calls[caller] > _ROUNDS
