"""Fills a dataclass from the message whose fields have the same names.

So a record gains a field of the protocol by naming it. Its annotation says how it is read.
"""

import dataclasses
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from types import UnionType
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")
_Reader = Callable[[Any], Any]


class Record:
    __slots__ = ()

    @classmethod
    def from_proto(cls, message: Any) -> Self:
        return read_fields(cls, message)


def read_fields(kind: type[T], message: Any, /, **others: object) -> T:
    """`others` are the fields that the message has under other names, or not at all."""
    readers = _readers(kind, message.DESCRIPTOR)  # type: ignore[arg-type]
    return kind(**{name: read(message) for name, read in readers} | others)


@cache
def _readers(kind: Any, descriptor: Any) -> list[tuple[str, _Reader]]:
    hints, sent = get_type_hints(kind), descriptor.fields_by_name
    names = (field.name for field in dataclasses.fields(kind) if field.name in sent)
    return [(name, _reader(name, hints[name], sent[name].has_presence)) for name in names]


def _reader(name: str, hint: Any, has_presence: bool) -> _Reader:
    """An optional field is None if it is unset, which for most fields means zero or empty."""
    get, origin = attrgetter(name), get_origin(hint)
    if origin is dict:
        return lambda message: dict(sorted(get(message).items()))
    convert = _converter(get_args(hint)[0] if origin in (tuple, UnionType) else hint)
    if origin is tuple:
        return lambda message: tuple(map(convert, get(message)))
    if origin is not UnionType:
        return get if convert is hint else lambda message: convert(get(message))
    if has_presence:
        return lambda message: convert(get(message)) if message.HasField(name) else None
    return lambda message: convert(value) if (value := get(message)) else None


def _converter(kind: Any) -> _Reader:
    if kind is datetime:
        return lambda seconds: datetime.fromtimestamp(seconds, UTC)
    convert: _Reader = getattr(kind, "from_proto", kind)
    return convert
