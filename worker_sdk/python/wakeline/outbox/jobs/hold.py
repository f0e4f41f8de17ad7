"""Has the broker keep a relay's jobs for as long as their rows may be published again.

Only a job's id prevents a second one, so the job must outlast the doubt. The broker purges no job
that was enqueued while a hold was open, and refuses a batch that comes after the hold has closed.
"""

import asyncio
import math
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Self

from wakeline.outbox.delivery import PublisherFault
from wakeline.outbox.jobs.publisher import NOT_AFTER, Enqueue, WakelinePublisher
from wakeline.outbox.protocols import Outbox, Publisher
from wakeline.v1.job_pb2 import EnqueueRequest, RelayHold

_SECONDS = 60.0
_RELEASE_PATIENCE = 2.0


class Hold:
    """One route's. It does nothing unless the publisher makes jobs at a broker elsewhere."""

    def __init__(self, outbox: Outbox, publisher: Publisher) -> None:
        self._enqueue: Enqueue | None = None
        if isinstance(publisher, WakelinePublisher) and publisher.is_remote:
            self._enqueue = publisher.enqueue
        self._outbox = outbox
        self._id = uuid.uuid4().hex
        self._open = False
        self._renew_at = self._rest_at = -math.inf
        self._until = 0.0
        self._unmarked: set[str] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._release()

    async def cover(self, ids: Sequence[str], keep_lease: Callable[[], Awaitable[None]]) -> None:
        """Call this between a claim and its publishing, in the task that publishes."""
        if not self._enqueue:
            return
        if self._unmarked or time.monotonic() >= self._renew_at:
            hold = RelayHold(id=self._id, seconds=_SECONDS, settled=await self._settled())
            self._open, renew_at = True, time.monotonic() + _SECONDS / 2
            try:
                self._until = (await self._enqueue(EnqueueRequest(hold=hold))).hold_until
            except Exception as error:
                raise PublisherFault(error) from error
            self._renew_at = self._rest_at = renew_at
            # The claim is older than this hold, so another relay may have finished with its rows.
            await keep_lease()
        self._unmarked.update(ids)
        NOT_AFTER.set(self._until)

    def marked(self, ids: Sequence[str]) -> None:
        self._unmarked.difference_update(ids)

    async def rest(self) -> None:
        """Call this when there is nothing to claim."""
        if time.monotonic() >= self._rest_at:
            await self._release()

    async def _release(self) -> None:
        """Unless a row is still in doubt. A hold that is left lapses by itself."""
        if not (self._enqueue and self._open):
            return
        NOT_AFTER.set(0)
        self._renew_at, self._rest_at = -math.inf, time.monotonic() + _SECONDS / 2
        with suppress(Exception):
            async with asyncio.timeout(_RELEASE_PATIENCE):
                if await self._settled():
                    await self._enqueue(EnqueueRequest(hold=RelayHold(id=self._id)))
                    self._open = False

    async def _settled(self) -> bool:
        """Another relay may have marked the rows that this one could not."""
        for id in list(self._unmarked):
            if (row := await self._outbox.get(id)) and row.state == "pending":
                return False
            self._unmarked.remove(id)
        return True
