"""Finds what a trip through JSON would change in a value.

JSON has no NaN, and only an annotation tells a datetime from a string. Rather than list the ways
in which a value can change, the codec decodes what it encoded and compares the two.
"""

import dataclasses
import math
import reprlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal

import msgspec


def find_change(sent: object, received: object, path: str) -> str | None:
    """Describes the first difference. A tuple may arrive as a list, since both are JSON arrays."""
    if sent == received:
        return None
    pairs = _pair_up(sent, received, path)
    if pairs is not None:
        return next(filter(None, (find_change(*pair) for pair in pairs)), None)
    if isinstance(sent, float) and not math.isfinite(sent):
        return _not_json(sent, path)
    if type(sent) is type(received) and isinstance(sent, Decimal | datetime):
        # Unequal to their own copies: Decimal("NaN"), and a time in the hour that a zone repeats.
        return None
    return (
        f"`{path}` is {reprlib.repr(sent)} but would arrive as {reprlib.repr(received)}; "
        "make the value and its annotation agree"
    )


def find_non_finite(value: object, path: str) -> str | None:
    """Describes the first NaN or infinity among built-in values, which JSON would turn to null."""
    children: Iterable[tuple[object, object]]
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list | tuple):
        children = enumerate(value)
    elif isinstance(value, float) and not math.isfinite(value):
        return _not_json(value, path)
    else:
        return None
    found = (find_non_finite(child, f"{path}[{key!r}]") for key, child in children)
    return next(filter(None, found), None)


def _not_json(number: float, path: str) -> str:
    return f"`{path}` is {number}, which JSON cannot carry; use None, a string or a Decimal"


def _pair_up(
    sent: object, received: object, path: str
) -> Iterable[tuple[object, object, str]] | None:
    """Matches the parts of two values of the same shape."""
    if isinstance(sent, list | tuple) and isinstance(received, list | tuple):
        if len(sent) == len(received):
            return ((item, received[i], f"{path}[{i}]") for i, item in enumerate(sent))
    elif isinstance(sent, Mapping) and isinstance(received, Mapping):
        if sent.keys() == received.keys():
            return ((item, received[key], f"{path}[{key!r}]") for key, item in sent.items())
    elif type(sent) is type(received) and (names := _field_names(sent)):
        return ((getattr(sent, n), getattr(received, n), f"{path}.{n}") for n in names)
    return None


def _field_names(value: object) -> list[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    if isinstance(value, msgspec.Struct):
        return list(value.__struct_fields__)
    return list(getattr(type(value), "model_fields", ()))
