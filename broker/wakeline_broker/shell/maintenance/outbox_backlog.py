"""What the broker needs to know of jobs that are still in the outbox beside its store."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from wakeline_broker.core.refusal import Cause, Refusal

T = TypeVar("T")


class JobRow(Protocol):
    @property
    def state(self) -> str: ...

    @property
    def reason(self) -> str: ...


class JobOutbox(Protocol):
    """The SDK's `SqlOutbox` is one."""

    async def exists(self) -> bool: ...

    async def get_job(self, id: str) -> JobRow | None: ...

    async def jobs_in_doubt_since(self) -> float | None: ...


class OutboxBacklog:
    def __init__(self) -> None:
        self.outbox: JobOutbox | None = None
        self.wake: Callable[[], None] = lambda: None
        self.metrics: Callable[[], Awaitable[list[Any]]] | None = None

    async def is_pending(self, job_id: str) -> bool:
        """Wakes the relay if so. Refuses, with the reason, if the job's row was set aside."""
        row = await self._ask(lambda outbox: outbox.get_job(job_id), None)
        if row is None:
            return False
        if row.state == "set_aside":
            message = f"job {job_id} was set aside in the outbox: {row.reason}"
            raise Refusal(Cause.WRONG_STATE, message)
        if pending := row.state == "pending":
            self.wake()
        return pending

    async def purge_limit(self) -> float:
        """A job that ended after this may be relayed again, and only its id prevents a second."""
        return await self._ask(lambda outbox: outbox.jobs_in_doubt_since(), None) or math.inf

    async def _ask(self, question: Callable[[JobOutbox], Awaitable[T]], otherwise: T) -> T:
        try:
            if self.outbox and await self.outbox.exists():
                return await question(self.outbox)
        except Exception as fault:
            message = "the broker cannot read its outbox just now; try again"
            raise Refusal(Cause.STORE_UNAVAILABLE, message) from fault
        return otherwise
