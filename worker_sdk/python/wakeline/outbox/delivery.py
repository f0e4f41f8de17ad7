"""How the relay and the forwarder call a publisher, and wait out a fault."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TypeVar

from wakeline.errors import AccessDenied
from wakeline.outbox.external.errors import DestinationUnavailable, WrongDestination
from wakeline.outbox.protocols import Publisher
from wakeline.records.envelope import Envelope
from wakeline.transport.backoff import Backoff

T = TypeVar("T")

_LASTING_SECONDS = 60.0
_STARTING_SECONDS = 60.0


class PublisherFault(Exception):
    """Keeps a publisher's error from being taken for the outbox's."""

    def __init__(self, error: Exception) -> None:
        self.error = error
        told = error if isinstance(error, DestinationUnavailable) else DestinationUnavailable()
        self.confirmed = set(told.confirmed)
        self.refused = told.refused
        self.retry_after = told.retry_after


async def start(
    publisher: Publisher,
    topics: Collection[str],
    outages: "Outages",
    failed: Callable[[], None] = lambda: None,
) -> None:
    """Waits until the destination is ready. Raises if it soon proves to be the wrong one."""
    # Later, nobody is watching the start, and the relay's other routes are at work.
    starting_until = time.monotonic() + _STARTING_SECONDS
    # A publisher need not subclass the protocol, and so may lack the step.
    while ensure := getattr(publisher, "ensure_destination", None):
        try:
            await _call(ensure(topics))
            outages.end()
            return
        except PublisherFault as fault:
            starting = time.monotonic() < starting_until
            if isinstance(fault.error, AccessDenied) or (
                starting and isinstance(fault.error, WrongDestination)
            ):
                raise fault.error from None
            failed()
            await outages.wait_out(fault)


async def publish(
    publisher: Publisher,
    envelopes: Sequence[Envelope],
    renew: Callable[[], Awaitable[None]] | None = None,
    every: float | None = None,
) -> Mapping[str, str]:
    """Returns the refusals. Meanwhile it calls `renew`, and gives up if that raises."""
    try:
        return await _call(publisher.publish(envelopes), renew, every)
    except PublisherFault as fault:
        # A publisher that lets another's error through may have more to do with each envelope,
        # such as sending it to a second destination.
        if getattr(fault.error, "_raised_by", None) not in (None, publisher.publish):
            fault.confirmed, fault.refused = set(), {}
        raise


async def _call(
    call: Awaitable[T],
    renew: Callable[[], Awaitable[None]] | None = None,
    every: float | None = None,
) -> T:
    publishing = asyncio.ensure_future(call)
    try:
        while not (await asyncio.wait([publishing], timeout=every))[0]:
            if renew:
                await renew()
        if publishing.cancelled():  # By its own client. Passing that on would end the caller.
            raise PublisherFault(ConnectionError("the publisher's call was cancelled"))
        if isinstance(error := publishing.exception(), Exception):
            raise PublisherFault(error)
        return publishing.result()
    finally:
        if publishing.cancel():
            await asyncio.wait([publishing])


class Outages:
    """Paces the retries of one activity, and logs a fault once, however often it repeats.

    One that lasts a minute is logged as an error, and again each time that its age doubles.
    `locate` names the endpoint that an error shows to be out of reach, if any.
    """

    def __init__(
        self,
        log: logging.Logger,
        activity: str,
        locate: Callable[[Exception], str | None] = lambda _: None,
        meanwhile: str = "",
    ) -> None:
        self._log = log
        self._activity = activity
        self._locate = locate
        self._note = meanwhile and f"; meanwhile {meanwhile}"
        self._backoff = Backoff(0.05, 5)
        self._cause: str | None = None
        self._since: float | None = None
        self._lasting = _LASTING_SECONDS

    async def wait_out(self, error: Exception) -> None:
        asked = 0.0
        if isinstance(error, PublisherFault):
            asked = error.retry_after
            if error.confirmed:
                self._backoff.reset()
                self._since = None
            error, endpoint = error.error, None
        else:
            endpoint = self._locate(error)
        # Other errors' words may differ from one batch to the next.
        kind = str(error) if isinstance(error, DestinationUnavailable) else type(error).__name__
        if self._cause != (cause := endpoint or kind):
            self._cause = cause
            why = f"{endpoint} is out of reach" if endpoint else "it failed"
            message = "%s will be tried again, as %s: %r%s"
            self._log.warning(message, self._activity, why, error, self._note)
        self._report_if_lasting(error)
        await asyncio.sleep(max(self._backoff.next_delay(), asked))

    def end(self) -> None:
        if self._cause:
            self._log.info("%s works again", self._activity)
        self._cause = self._since = None
        self._backoff.reset()

    def _report_if_lasting(self, error: Exception) -> None:
        if self._since is None:
            self._since, self._lasting = time.monotonic(), _LASTING_SECONDS
        elif (age := time.monotonic() - self._since) >= self._lasting:
            self._lasting = 2 * age
            self._log.error("%s has failed for %.0f s: %r", self._activity, age, error)
