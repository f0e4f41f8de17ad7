"""An envelope as a row, and back. Any program may have written the row."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from wakeline.client.enqueueing.ids import new_ids
from wakeline.errors import Refused
from wakeline.records.envelope import Envelope

_decode_headers = msgspec.json.Decoder(dict[str, Any]).decode


def to_rows(envelopes: Sequence[Envelope]) -> list[tuple[Any, ...]]:
    """Each begins with its id. A refusal here leaves the caller's transaction sound."""
    rows = []
    for each, id in zip(envelopes, new_ids(), strict=False):
        for field in ("id", "topic", "key", "type", "content_type", "encoding"):
            if "\0" in getattr(each, field):
                raise Refused(f"{field} contains a NUL character; remove it", field=field)
        headers = msgspec.json.encode(dict(each.headers)).decode()
        route = (each.id or id, each.topic, each.key, each.type)
        content = (each.payload, each.content_type, each.encoding)
        rows.append((*route, *content, headers, each.time.timestamp()))
    return rows


def from_row(row: Sequence[Any]) -> tuple[Envelope, str]:
    """As much of the envelope as can be read from `Dialect.envelope`, and what is wrong with it."""
    id, written_at, payload, raw_headers, *labels = row
    topic = key = type = content_type = encoding = fault = ""
    headers = {}
    try:
        topic, key, type, content_type, encoding = map(bytes.decode, labels)
        for name, value in _decode_headers(raw_headers).items():
            if value is not None:
                text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
                headers[name] = text
    except UnicodeDecodeError:
        fault = "a text column is not UTF-8"
    except (msgspec.DecodeError, RecursionError) as error:
        fault = f"headers is not a JSON object: {error}"
    envelope = Envelope(
        id=id,
        topic=topic,
        key=key,
        type=type,
        payload=payload,
        content_type=content_type,
        encoding=encoding,
        headers=headers,
        time=datetime.fromtimestamp(written_at, UTC),
    )
    return envelope, fault
