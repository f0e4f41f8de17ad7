"""Keeps a broker of version 0.1 from ignoring the fields of a JobFilter that came after it."""

from typing import Any

GUARD: Any = 0
"""STATE_UNSPECIFIED, which such a broker refuses among the filter's states."""

_LAST_KNOWN_FIELD = 10


def needs_guard(message: Any) -> bool:
    return any(field.number > _LAST_KNOWN_FIELD for field, _ in message.ListFields())
