"""The base of the publishers to other servers: order, time limits and refusals."""

import asyncio
import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MethodType

from wakeline.outbox.external.errors import DestinationUnavailable, Misconfigured, unavailable
from wakeline.outbox.external.headers import header_refusal
from wakeline.outbox.protocols import Publisher
from wakeline.records.envelope import Envelope

_NO_ID = "the envelope has no id, by which consumers know a repeat; give it a UUID"


class Rejected(Misconfigured):
    """A lasting refusal of this envelope, or of another that travelled with it."""


class ExternalPublisher(Publisher):
    """Sends different keys side by side, and a key's next envelope once its last is confirmed.

    So whichever send fails, no later envelope of that key has overtaken it.
    """

    # The most envelopes that are unconfirmed at once.
    _window = 500
    # Into how many parts a rejected wave is cut, to find whose fault it was.
    _parts = 2

    def __init__(self, endpoint: str, timeout: float | None) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._turn = asyncio.Lock()

    async def ensure_destination(self, topics: Collection[str]) -> None:
        async with self._turn:
            try:
                for topic in topics:
                    if reason := self._refusal(Envelope(topic=topic, type="check", payload=b"")):
                        raise Misconfigured(reason)
                async with asyncio.timeout(self._timeout):
                    await self._prepare(set(topics))
            except Exception as error:
                raise await self._give_up(error) from None

    async def publish(self, envelopes: Sequence[Envelope]) -> Mapping[str, str]:
        # By id, the reason for a refusal, or None for a confirmation.
        answers: dict[str, str | None] = {}
        for each in envelopes:
            if reason := (header_refusal(each) or self._refusal(each)) if each.id else _NO_ID:
                answers[each.id] = reason
        async with self._turn:
            try:
                for wave in self._waves([each for each in envelopes if each.id not in answers]):
                    await self._publish_wave(wave, answers)
            except Exception as error:
                fault = await self._give_up(error)
                fault.confirmed = [id for id, reason in answers.items() if not reason]
                fault.refused = _refusals(answers)
                fault._raised_by = MethodType(ExternalPublisher.publish, self)
                raise fault from None
        return _refusals(answers)

    async def _give_up(self, error: Exception) -> DestinationUnavailable:
        await self.close()
        return unavailable(self.endpoint, error)

    @abstractmethod
    def _refusal(self, envelope: Envelope) -> str | None:
        """Why the destination could never take it, though its headers are sound."""

    @abstractmethod
    async def _prepare(self, topics: set[str]) -> None:
        """Connects, and creates the missing topics."""

    @abstractmethod
    async def _send(self, envelope: Envelope) -> str | None:
        """Waits for the confirmation, or returns the reason for a lasting refusal.

        It raises Rejected if the server does not say which envelope it refused.
        """

    def _waves(self, envelopes: Sequence[Envelope]) -> Iterator[list[Envelope]]:
        seen: Counter[tuple[str, str]] = Counter()
        waves: defaultdict[int, list[Envelope]] = defaultdict(list)
        for envelope in envelopes:
            waves[seen[envelope.topic, envelope.key]].append(envelope)
            seen[envelope.topic, envelope.key] += bool(envelope.key)
        for wave in waves.values():
            for start in range(0, len(wave), self._window):
                yield wave[start : start + self._window]

    async def _publish_wave(self, wave: list[Envelope], answers: dict[str, str | None]) -> None:
        try:
            await self._send_wave(wave, answers)
        except Rejected as rejected:
            if len(wave) == 1:
                answers[wave[0].id] = str(rejected)
                return
            suspects = [each for each in wave if each.id not in answers]
        else:
            return
        size = max(math.ceil(len(suspects) / self._parts), 1)
        for start in range(0, len(suspects), size):
            await self._publish_wave(suspects[start : start + size], answers)

    async def _send_wave(self, wave: list[Envelope], answers: dict[str, str | None]) -> None:
        async def send(envelope: Envelope) -> None:
            answers[envelope.id] = await self._send(envelope)  # Kept even if the wave times out.

        async with asyncio.timeout(self._timeout):
            await self._prepare({envelope.topic for envelope in wave})
            ends = await asyncio.gather(*map(send, wave), return_exceptions=True)
        # A rejection comes first, since it may have closed the channel under the others.
        for error in sorted(filter(None, ends), key=lambda each: not isinstance(each, Rejected)):
            if isinstance(error, asyncio.CancelledError):  # By a client that lost its connection.
                raise ConnectionError("the connection closed")
            raise error


def _refusals(answers: Mapping[str, str | None]) -> dict[str, str]:
    return {id: reason for id, reason in answers.items() if reason}
