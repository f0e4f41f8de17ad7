"""Moves rows from an outbox to their publishers: claim, publish, and only then mark.

Each route has a lane of its own, so that one destination's outage holds up no other.
"""

import asyncio
import contextlib
import logging
import math
import time
import uuid
from collections.abc import Collection, Mapping, Sequence

from wakeline.errors import AccessDenied
from wakeline.outbox.seams import Outbox, Publisher
from wakeline.records.envelope import Envelope

log = logging.getLogger("wakeline.outbox")

_LONGEST_PAUSE = 5.0
_CLEAN_EVERY = 60.0


class _PublisherFault(Exception):
    """Keeps a publisher's error from being taken for the outbox's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Relay:
    """Publishes the topics in `routes`, and leaves other rows alone.

    One publisher in place of the mapping gets every topic. Durations are in seconds: `lease` is
    how long a dead relay's rows wait, `poll` the longest gap between looks at an idle outbox, and
    `retention` how long published rows are kept. Closing the outbox and the publishers is the
    caller's job.
    """

    def __init__(
        self,
        outbox: Outbox,
        routes: Mapping[str, Publisher] | Publisher,
        *,
        batch: int = 1_000,
        lease: float = 10,
        poll: float = 0.1,
        retention: float = 3_600,
    ) -> None:
        if batch < 1 or lease <= 0 or poll <= 0 or retention < 0:
            raise ValueError("batch, lease and poll must be above 0, and retention at least 0")
        self._outbox = outbox
        self._lanes: list[tuple[Collection[str] | None, Publisher]] = (
            [((topic,), publisher) for topic, publisher in routes.items()]
            if isinstance(routes, Mapping)
            else [(None, routes)]
        )
        self._batch = batch
        self._lease = lease
        self._poll = poll
        self._retention = retention
        self._wakers: list[asyncio.Event] = []
        self._troubles: dict[str, str] = {}

    async def run(self) -> None:
        """Relays until it is cancelled, and waits out the faults of either side.

        Raises AccessDenied if a broker refuses its token, which no waiting would mend.
        """
        await self._initialise()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                tasks.create_task(self._clean())
                for topics, publisher in self._lanes:
                    tasks.create_task(self._run_lane(topics, publisher))
        except* AccessDenied as denied:
            raise denied.exceptions[0] from None

    async def drain(self) -> int:
        """Relays until nothing can be claimed, and counts the rows. A fault is raised."""
        await self._outbox.initialise()
        total = 0
        try:
            for topics, publisher in self._lanes:
                while moved := await self._move(topics, publisher):
                    total += moved
        except _PublisherFault as fault:
            raise fault.error from fault.error.__cause__
        return total

    def wake(self) -> None:
        for waker in self._wakers:
            waker.set()

    async def _initialise(self) -> None:
        while True:
            try:
                await self._outbox.initialise()
                return self._recover("opening the outbox")
            except Exception as error:
                if not self._outbox.connection_fault(error):
                    raise
                self._report("opening the outbox", error)
            await asyncio.sleep(1)

    async def _run_lane(self, topics: Collection[str] | None, publisher: Publisher) -> None:
        what = f"relaying {', '.join(topics or ['the outbox'])}"
        self._wakers.append(woken := asyncio.Event())
        pause, last_moved, unpublished = 0.0, -math.inf, False
        while True:
            woken.clear()
            try:
                moved = await self._move(topics, publisher)
            except Exception as error:
                if isinstance(error, _PublisherFault) and isinstance(error.error, AccessDenied):
                    raise error.error from None
                self._report(what, error)
                unpublished = isinstance(error, _PublisherFault)
                await asyncio.sleep(pause := min(max(pause * 2, 0.05), _LONGEST_PAUSE))
                continue
            pause = 0
            # An empty claim shows that the outbox is back, but says nothing of the publisher.
            if moved or not unpublished:
                self._recover(what)
            if moved:
                last_moved = time.monotonic()
                continue
            # Rows come in runs, so it looks often just after one, and less as the quiet lasts.
            quiet = time.monotonic() - last_moved
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(max(quiet / 20, 0.002), self._poll)):
                    await woken.wait()

    async def _move(self, topics: Collection[str] | None, publisher: Publisher) -> int:
        owner = uuid.uuid4().hex
        envelopes = await self._outbox.claim(owner, topics, self._batch, self._lease)
        if not envelopes:
            return 0
        ids = [envelope.id for envelope in envelopes]
        try:
            refused = await self._publish_while_leased(owner, envelopes, publisher)
            for id, reason in refused.items():
                await self._outbox.set_aside(id, reason)
                log.warning("outbox row %r is set aside: %r", id, reason)
            await self._outbox.mark_all_published([id for id in ids if id not in refused])
        except BaseException:
            with contextlib.suppress(Exception):  # The lease runs out by itself.
                async with asyncio.timeout(2):
                    await self._outbox.revert(owner, ids)
            raise
        return len(ids)

    async def _publish_while_leased(
        self, owner: str, envelopes: Sequence[Envelope], publisher: Publisher
    ) -> Mapping[str, str]:
        """Gives up if the lease is lost, since another relay may be past these rows by then."""
        publishing = asyncio.ensure_future(publisher.publish(envelopes))
        try:
            while not (await asyncio.wait([publishing], timeout=self._lease / 3))[0]:
                ids = [envelope.id for envelope in envelopes]
                async with asyncio.timeout(self._lease / 2):
                    if await self._outbox.renew(owner, ids, self._lease) < len(ids):
                        raise TimeoutError("the lease ran out, and another relay took the rows")
            if publishing.cancelled():  # By its own client. Passing that on would end the lane.
                raise _PublisherFault(ConnectionError("the publisher's call was cancelled"))
            if isinstance(error := publishing.exception(), Exception):
                raise _PublisherFault(error)
            return publishing.result()
        finally:
            if publishing.cancel():
                await asyncio.wait([publishing])

    async def _watch(self) -> None:
        while True:
            try:
                return await self._outbox.watch(self.wake)
            except Exception as error:
                self._report("watching the outbox", error)
            await asyncio.sleep(_LONGEST_PAUSE)

    async def _clean(self) -> None:
        while True:
            await asyncio.sleep(min(max(self._retention, self._poll), _CLEAN_EVERY))
            try:
                await self._outbox.clean_published(self._retention)
                self._recover("cleaning the outbox")
            except Exception as error:
                self._report("cleaning the outbox", error)

    def _recover(self, what: str) -> None:
        if self._troubles.pop(what, None):
            log.info("%s works again", what)

    def _report(self, what: str, error: Exception) -> None:
        """Logs a fault once, however many batches it fails."""
        if isinstance(error, _PublisherFault):
            error, endpoint = error.error, None
        else:
            endpoint = self._outbox.connection_fault(error)
        trouble = endpoint or type(error).__name__
        if self._troubles.get(what) != trouble:
            self._troubles[what] = trouble
            cause = f"{endpoint} is out of reach" if endpoint else "it failed"
            log.warning("%s will be tried again, as %s: %r", what, cause, error)
