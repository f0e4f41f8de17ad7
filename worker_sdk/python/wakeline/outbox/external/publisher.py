"""The base of the publishers to other servers: order, time limits and refusals."""

import asyncio
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wakeline.outbox.external.errors import unavailable
from wakeline.outbox.external.headers import header_refusal
from wakeline.outbox.protocols import Publisher
from wakeline.records.envelope import Envelope

_NO_ID = "the envelope has no id, by which consumers know a repeat; give it a UUID"


class ExternalPublisher(Publisher):
    """Sends different keys side by side, and a key's next envelope once its last is confirmed.

    So whichever send fails, no later envelope of that key has overtaken it.
    """

    # The most envelopes that are unconfirmed at once.
    _window = 500

    def __init__(self, endpoint: str, timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._turn = asyncio.Lock()

    async def publish(self, envelopes: Sequence[Envelope]) -> Mapping[str, str]:
        refused = {}
        for each in envelopes:
            if reason := (header_refusal(each) or self._refusal(each)) if each.id else _NO_ID:
                refused[each.id] = reason
        async with self._turn:
            try:
                for wave in self._waves([each for each in envelopes if each.id not in refused]):
                    refused |= await self._publish_wave(wave)
            except Exception as error:
                await self.close()
                raise unavailable(self.endpoint, error) from None
        return refused

    @abstractmethod
    def _refusal(self, envelope: Envelope) -> str | None:
        """Why the destination could never take it, though its headers are sound."""

    @abstractmethod
    async def _prepare(self, topics: set[str]) -> None:
        """Connects, and creates the missing topics."""

    @abstractmethod
    async def _send(self, envelope: Envelope) -> str | None:
        """Waits for the confirmation, or returns the reason for a lasting refusal."""

    def _waves(self, envelopes: Sequence[Envelope]) -> Iterator[list[Envelope]]:
        seen: Counter[tuple[str, str]] = Counter()
        waves: defaultdict[int, list[Envelope]] = defaultdict(list)
        for envelope in envelopes:
            waves[seen[envelope.topic, envelope.key]].append(envelope)
            seen[envelope.topic, envelope.key] += bool(envelope.key)
        for wave in waves.values():
            for start in range(0, len(wave), self._window):
                yield wave[start : start + self._window]

    async def _publish_wave(self, wave: list[Envelope]) -> dict[str, str]:
        refused = {}
        async with asyncio.timeout(self._timeout):
            await self._prepare({envelope.topic for envelope in wave})
            answers = await asyncio.gather(*map(self._send, wave), return_exceptions=True)
        for envelope, answer in zip(wave, answers, strict=True):
            if isinstance(answer, asyncio.CancelledError):  # By a client that lost its connection.
                raise ConnectionError("the connection closed")
            if isinstance(answer, BaseException):
                raise answer
            if answer:
                refused[envelope.id] = answer
        return refused
