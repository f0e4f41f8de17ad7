"""An envelope's fields as a message's headers, and back."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime

from wakeline.records.envelope import Envelope

MAX_HEADER_BYTES = 64 * 1024
_RESERVED = ("wakeline-id", "wakeline-type", "wakeline-key", "wakeline-time")
_CONTENT = ("content-type", "content-encoding")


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
