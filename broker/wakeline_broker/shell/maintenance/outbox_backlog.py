"""What the broker needs to know of jobs that are still in the outbox beside its store."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from wakeline.outbox import JOBS_TOPIC, SqlOutbox
from wakeline_broker.core.refusal import Cause, Refusal

T = TypeVar("T")


class OutboxBacklog:
    def __init__(self) -> None:
        self.outbox: SqlOutbox | None = None
        self.wake: Callable[[], None] = lambda: None

    async def is_pending(self, job_id: str) -> bool:
        """Wakes the relay if so. Refuses, with the reason, if the job's row was set aside."""
        row = await self._ask(lambda outbox: outbox.get(job_id), None)
        if row is None or row.envelope.topic != JOBS_TOPIC:
            return False
        if row.state == "set_aside":
            message = f"job {job_id} was set aside in the outbox: {row.reason}"
            raise Refusal(Cause.WRONG_STATE, message)
        if pending := row.state == "pending":
            self.wake()
        return pending

    async def count(self) -> int:
        """The pending rows of every topic."""
        return await self._ask(SqlOutbox.pending_count, 0)

    async def purge_limit(self) -> float:
        """A job that ended after this may be relayed again, and only its id prevents a second."""
        return await self._ask(lambda outbox: outbox.in_doubt_since(JOBS_TOPIC), None) or math.inf

    async def _ask(self, question: Callable[[SqlOutbox], Awaitable[T]], otherwise: T) -> T:
        try:
            if self.outbox and await self.outbox.database.version():
                return await question(self.outbox)
        except Exception as fault:
            message = "the broker cannot read its outbox just now; try again"
            raise Refusal(Cause.STORE_UNAVAILABLE, message) from fault
        return otherwise
