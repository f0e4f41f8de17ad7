"""Small records that are kept as JSON text in one column."""

from typing import TypeVar, overload

import msgspec

from wakeline_broker.contract import Origin

T = TypeVar("T")

_NO_ORIGIN = Origin()


def pack(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


@overload
def unpack(text: str, kind: type[T]) -> T: ...
@overload
def unpack(text: None, kind: type[T]) -> None: ...
def unpack(text: str | None, kind: type[T]) -> T | None:
    return None if text is None else msgspec.json.decode(text, type=kind)


def unpack_labels(text: str | None) -> tuple[str, ...]:
    return unpack(text, tuple[str, ...]) or ()


def unpack_origin(text: str | None) -> Origin:
    return unpack(text, Origin) or _NO_ORIGIN
