"""What the publishers to other servers share: order, time limits, and faults without secrets."""

import asyncio
import contextlib
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from wakeline.errors import WakelineError
from wakeline.outbox.seams import Publisher
from wakeline.records.envelope import Envelope

MAX_HEADER_BYTES = 64 * 1024
_RESERVED = ("wakeline-id", "wakeline-type", "wakeline-key", "wakeline-time")
_CONTENT = ("content-type", "content-encoding")
_NO_ID = "the envelope has no id, by which consumers know a repeat; give it a UUID"


class DestinationUnavailable(WakelineError):
    """A destination did not confirm. Some of the envelopes may have arrived."""


class RemotePublisher(Publisher):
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
        reasons = ((each.id, self._refusal(each) if each.id else _NO_ID) for each in envelopes)
        refused = {id: reason for id, reason in reasons if reason}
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
        """Why the destination could never take it."""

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


def unavailable(endpoint: str, error: Exception) -> DestinationUnavailable:
    cause = " ".join(str(error).split())[:300] or type(error).__name__
    return DestinationUnavailable(f"{endpoint} is unavailable: {cause}")


def missing_extra(extra: str) -> WakelineError:
    return WakelineError(f"{extra} needs a library: pip install 'wakeline[{extra}]'")


def to_headers(envelope: Envelope) -> dict[str, str]:
    """Everything but the topic and the payload."""
    own = (envelope.id, envelope.type, envelope.key, envelope.time.isoformat())
    values = zip(
        _RESERVED + _CONTENT, (*own, envelope.content_type, envelope.encoding), strict=True
    )
    return {**envelope.headers, **{name: value for name, value in values if value}}


def header_refusal(envelope: Envelope) -> str | None:
    for name, value in envelope.headers.items():
        if not (isinstance(name, str) and isinstance(value, str)):
            return f"the header {name!r} is not text; use strings"
        if name.lower() in _RESERVED + _CONTENT:
            return f"the header {name!r} is reserved; rename it"
    try:
        size = sum(len((name + value).encode()) + 8 for name, value in to_headers(envelope).items())
    except UnicodeEncodeError:
        return "a header has a lone surrogate; remove it"
    if size > MAX_HEADER_BYTES:
        return f"the headers have {size:,} bytes, over the limit of {MAX_HEADER_BYTES:,}; use fewer"
    return None


def from_headers(topic: str, payload: bytes, received: Mapping[str, object]) -> Envelope:
    """Takes any producer's message, since one that could not be read would block its topic."""
    headers = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for name, value in received.items()
        if value is not None
    }
    id, type, key, written, content_type, encoding = (
        headers.pop(name, "") for name in _RESERVED + _CONTENT
    )
    time = datetime.now(UTC)
    with contextlib.suppress(ValueError):
        time = datetime.fromisoformat(written)
    return Envelope(
        topic=topic,
        type=type,
        payload=payload,
        key=key,
        content_type=content_type,
        encoding=encoding,
        headers=headers,
        id=id,
        time=time,
    )
