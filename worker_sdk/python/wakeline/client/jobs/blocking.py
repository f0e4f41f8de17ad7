"""Which running jobs a wait holds up, and what to tell a handler whose wait cannot end.

The broker finds the deadlock, since it sees every worker's waits, slots and limits.
"""

import asyncio
import logging
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakSet

from wakeline.errors import Deadlock
from wakeline.escaping import escape_controls
from wakeline.transport.procedures import Procedure, either
from wakeline.v1.job_pb2 import WaitJobResponse
from wakeline.v1.types_pb2 import STATE_LEASED

log = logging.getLogger("wakeline.client")

_MOST_IDS = 1000
_SUSPICIOUS_SECONDS = 20.0

_OBSTACLES = {
    "slots": "every slot that could run it is held by a job that waits",
    "concurrency_limit": "jobs that wait have filled its queue's concurrency limit",
    "key_limit": "jobs that wait have filled its key's limit",
    "behind_key": "it is behind a job that waits, in the same ordered key",
    "parent": "one of its parents is held up by a job that waits",
    "cycle": "it is running, and is held up by this wait or by one that this wait holds up",
}
ADVICE = (
    "a job keeps its slot while it waits, so put what follows the wait in a job of its own, "
    "and enqueue that with after= or as a workflow's step"
)
_LOOP_ADVICE = (
    "this wait blocks the event loop that handlers run on; "
    "write `await handle.aresult()`, or `await handle.await_end()` for a workflow"
)

# These two hold the worker's attempts, whose class lies above this module.
running_job: ContextVar[Any] = ContextVar("wakeline.running_job")
_attempts_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, set[Any]] = WeakKeyDictionary()
# The broker knows only of the polls that are open, so one of a handler's waits never rests.
_polling: WeakKeyDictionary[Any, "BlockedJobs"] = WeakKeyDictionary()
# The handlers that have been told of a deadlock. All their waits poll, to hear of it too.
_deadlocked: WeakSet[Any] = WeakSet()


def attempts_on(loop: asyncio.AbstractEventLoop) -> set[Any]:
    """Where a worker keeps the attempts that cannot end while this loop is blocked."""
    return _attempts_by_loop.setdefault(loop, set())


class BlockedJobs:
    """The caller's own job, and if the caller blocks a worker's loop, all that need that loop."""

    def __init__(self, blocks_thread: bool) -> None:
        self.polls = 0
        self._job = running_job.get(None)
        self._on_loop: set[Any] | None = None
        self._suspicious_at = time.monotonic() + _SUSPICIOUS_SECONDS
        self._warned = False
        if blocks_thread and _attempts_by_loop:
            with suppress(RuntimeError):
                self._on_loop = _attempts_by_loop.get(asyncio.get_running_loop())
        self._advice = ADVICE if self._on_loop is None else _LOOP_ADVICE

    def __bool__(self) -> bool:
        return self._job is not None or self._on_loop is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._job is not None and _polling.get(self._job) is self:
            del _polling[self._job]

    def must_poll(self) -> bool:
        """If not, the wait may share its calls with others."""
        if self._on_loop is not None:
            return True
        if self._job is None:
            return False
        return self._job in _deadlocked or _polling.setdefault(self._job, self) is self

    def ids(self) -> list[str]:
        attempts = filter(None, [self._job, *(self._on_loop or set()).copy()])
        # The job of an attempt that lost its lease may be running elsewhere.
        return [each.id for each in attempts if each.reason != "lost_lease"][:_MOST_IDS]

    def review(self, response: WaitJobResponse, has_timeout: bool) -> None:
        """Takes each poll that ends before the job does. Only an endless wait is cut short."""
        if not response.job.name:  # It is still in the outbox, and the poll came back at once.
            return
        self.polls += 1
        job = escape_controls(f"job {response.job.id} ({response.job.name})")
        if response.deadlock:
            if self._job is not None:
                _deadlocked.add(self._job)
            problem = f"{job} cannot end{self.explain(response)}"
            if not has_timeout:
                raise Deadlock(problem)
            self._warn(f"{problem}; waiting for the timeout")
        elif (
            (self or _attempts_by_loop)
            and time.monotonic() > self._suspicious_at
            and response.job.state != STATE_LEASED
        ):
            # No broker sees a deadlock whose waits are spread over several brokers, nor one in a
            # lifespan or in a thread that a handler started without its context.
            self._warn(
                f"still waiting for {job}, which is not running; `wakeline jobs show` says why; "
                f"if a handler is waiting, {self._advice}"
            )

    def explain(self, response: WaitJobResponse) -> str:
        """The end of a message, or nothing if there is no deadlock."""
        if not response.deadlock:
            return ""
        obstacle = _OBSTACLES.get(response.deadlock, "jobs that wait hold it up")
        return f": {obstacle}; {self._advice}"

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("%s", message)


def blocked_jobs() -> Procedure[BlockedJobs]:
    async def on_loop() -> BlockedJobs:
        return BlockedJobs(blocks_thread=False)

    return either(lambda: BlockedJobs(blocks_thread=True), on_loop)
