"""The protocol's bounds, checked here so that a mistake fails on the line that made it."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from numbers import Integral
from typing import TypeAlias
from uuid import UUID

from wakeline.errors import Refused, to_seconds
from wakeline_protocol import bounds

MAX_LABEL_BYTES = bounds.LABEL_BYTES
MAX_PAYLOAD_BYTES = bounds.CONTENT_BYTES
MAX_TAGS = bounds.TAGS

Key: TypeAlias = str | int | UUID
"""What tells things apart, such as a row's primary key. It travels as its text."""

_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_label(field: str, label: str) -> str:
    """Returns a name, queue, key, tag or id if the broker would accept it."""
    if not isinstance(label, str) or not label:
        raise Refused(f"{field} is {label!r}; it must be a non-empty string", field=field)
    if found := _NOT_TEXT.search(label):
        message = f"{field} contains {found[0]!r}; remove control characters and lone surrogates"
        raise Refused(message, field=field)
    if (size := len(label.encode())) > MAX_LABEL_BYTES:
        raise too_large(field, size, MAX_LABEL_BYTES, "shorten it")
    return label


def check_key(field: str, key: Key) -> str:
    """Like `check_label`, but 7 is the same key as "7", and a UUID the same as its text."""
    if isinstance(key, str):
        return check_label(field, key)
    if isinstance(key, bool) or not isinstance(key, Integral | UUID):
        raise Refused(f"{field} is {key!r}; give a string, an integer or a UUID", field=field)
    return check_label(field, str(key if isinstance(key, UUID) else int(key)))


def optional_label(field: str, label: str | None) -> str:
    """None becomes the empty string, which the protocol reads as no value."""
    return "" if label is None else check_label(field, label)


def check_labels(field: str, labels: Iterable[str]) -> tuple[str, ...]:
    _check_is_list(field, labels)
    return tuple(check_label(field, label) for label in labels)


def check_keys(field: str, keys: Iterable[Key]) -> tuple[str, ...]:
    _check_is_list(field, keys)
    return tuple(check_key(field, key) for key in keys)


def _check_is_list(field: str, given: object) -> None:
    if isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable):
        what = "the string " if isinstance(given, str) else ""
        raise Refused(f"{field} is {what}{given!r}; give a list of strings", field=field)


def check_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Returns a copy. No message shows a value, which may be a secret."""
    if not isinstance(headers, Mapping):
        message = f"headers is a {type(headers).__name__}; give a dict of strings"
        raise Refused(message, field="headers")
    for name, value in headers.items():
        if not isinstance(name, str) or not name:
            message = f"headers has the name {name!r}; it must be a non-empty string"
            raise Refused(message, field="headers")
        check_label("headers", name)
        if not isinstance(value, str):
            message = f"the header {name!r} has the type {type(value).__name__}; give a string"
            raise Refused(message, field="headers")
        if found := _NOT_TEXT.search(value):
            remedy = "remove control characters and lone surrogates"
            raise Refused(f"the header {name!r} contains {found[0]!r}; {remedy}", field="headers")
    if (count := bounds.header_count(headers)) > bounds.HEADERS:
        remedy = "use fewer, counting propagated variables"
        raise too_large("headers", count, bounds.HEADERS, remedy, unit="items")
    if (size := bounds.header_bytes(headers.items())) > bounds.HEADER_BYTES:
        longest = max(headers, key=lambda name: len(headers[name]))
        remedy = f"shorten {longest!r}, or pass it as an argument"
        raise too_large("headers", size, bounds.HEADER_BYTES, remedy)
    return dict(headers)


def check_integer(field: str, value: int, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        message = f"{field} is {value!r}; it must be an integer from {lowest:,} to {highest:,}"
        raise Refused(message, field=field)
    return value


def check_timeout(timeout: float | timedelta) -> float:
    """Refuses zero, which the protocol would read as no timeout at all."""
    if seconds := to_seconds("timeout", timeout):
        return seconds
    raise Refused("timeout is 0 s; give a longer one, or leave it out", field="timeout")


def check_instant(field: str, at: datetime) -> float:
    """Returns Unix seconds, and never 0, which the protocol would read as no time at all."""
    if not isinstance(at, datetime) or at.utcoffset() is None:
        message = f"{field} is {at!r}; give a datetime with a time zone, such as UTC"
        raise Refused(message, field=field)
    return max(at.timestamp(), 1)


def too_large(field: str, size: int, limit: int, remedy: str, unit: str = "bytes") -> Refused:
    message = f"{field} has {size:,} {unit}, over the limit of {limit:,}; {remedy}"
    return Refused(message, reason="TOO_LARGE", field=field, size=size, limit=limit)
