"""Gets a cancel to its worker at once, by asking that worker for a heartbeat.

The heartbeat's answer carries the cancel, as it always does. So a nudge that is lost only delays
the cancel, and one too many costs only a heartbeat.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable

from wakeline_broker.contract import Job, State
from wakeline_broker.shell.hints import Hints
from wakeline_broker.shell.wakeup import Wakeup

# A heartbeat names all of a worker's leases, so cancels that come in a burst share one.
_REST_SECONDS = 0.02
# The lease may still have been on its way to the worker, whose heartbeat then did not name it.
_REPEAT_AFTER_SECONDS = (0.03, 0.5)


def announce(hints: Hints, changed: Iterable[Job]) -> None:
    """Nudge the workers of those of these jobs that have been asked to stop."""
    asked = (job for job in changed if job.cancel_requested and job.state is State.LEASED)
    hints.publish({_topic(job.worker_id): None for job in asked})


async def nudges(hints: Hints, worker_id: str) -> AsyncGenerator[None, None]:
    """Yields whenever the worker should send a heartbeat."""
    cancelled = Wakeup()
    repeats: list[float] = []

    def hear() -> None:
        repeats[:] = (0, *_REPEAT_AFTER_SECONDS)
        cancelled.fire()

    with hints.on_topic(_topic(worker_id), hear):
        while True:
            await cancelled.wait(repeats[0] if repeats else None)
            del repeats[:1]
            yield
            await asyncio.sleep(_REST_SECONDS)


def _topic(worker_id: str) -> str:
    return f"cancel {worker_id}"
