"""Finds what a trip through JSON would change in a value.

JSON has no NaN, and only an annotation tells a datetime from a string. Rather than list the ways
in which a value can change, the codec decodes what it encoded and compares the two.
"""

import math
import re
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from wakeline.codec.parts import is_model, parts_of

_AGREE = "make the value and its annotation agree"
_NO_FLOAT = {str, int, bool, type(None)}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


@dataclass(frozen=True, slots=True)
class Comparison:
    thorough: bool = False
    """Look inside values that are equal, since their `==` overlooks something."""
    published: bool = False
    """Compare only what the reader's class shows, and not what is private or in a subclass."""
    remedy: str = _AGREE

    def find_change(self, sent: Any, received: Any, path: str) -> str | None:
        """Describes the first difference. A tuple may arrive as a list, as both are JSON arrays."""
        if not self.thorough and are_equal(sent, received):
            return None
        if (parts := self._pair_up(sent, received)) is not None:
            changes = (self.find_change(old, new, path + step) for step, old, new in parts)
            return next(filter(None, changes), None)
        if isinstance(sent, time) and sent.tzinfo and sent.utcoffset() is None:
            return f"`{path}` is a time that would lose its zone; pass the zone's name beside it"
        if are_equal(sent, received) or _is_unequal_copy(sent, received):
            return None
        if isinstance(sent, float) and not math.isfinite(sent):
            return _not_json(sent, path)
        old, new = _brief.repr(sent), _brief.repr(received)
        if old == new:
            old, new = f"{old} ({_class_of(sent)})", f"an unequal {_class_of(received)}"
        private = path.rpartition(".")[2].startswith("_")
        remedy = "private attributes do not travel, so make it a field" if private else self.remedy
        return f"`{path}` is {old} but would arrive as {new}; {remedy}"

    def _pair_up(self, sent: Any, received: Any) -> Iterator[tuple[str, Any, Any]] | None:
        """Matches the parts of two values of the same shape."""
        if isinstance(sent, Mapping) and isinstance(received, Mapping):
            if sent.keys() != received.keys():
                return None
            return ((f"[{key!r}]", item, received[key]) for key, item in sent.items())
        if isinstance(sent, list | tuple) and isinstance(received, list | tuple):
            if len(sent) != len(received):
                return None
        elif type(sent) is not type(received) and not (
            self.published and isinstance(sent, type(received))
        ):
            return None
        old, new = (parts_of(each, hidden=not self.published) for each in (sent, received))
        if old is None or new is None:
            return None
        steps = old if is_model(sent) and type(sent) is type(received) else new
        return ((step, old.get(step), new.get(step)) for step in steps)


def are_equal(sent: object, received: object) -> bool:
    try:
        return bool(sent == received)
    except (ArithmeticError, ValueError):  # A signalling NaN, and an array, will not say.
        return False


def find_non_finite(value: object, path: str) -> str | None:
    """Describes the first NaN or infinity, which JSON would turn to null."""
    if isinstance(value, float):
        return None if math.isfinite(value) else _not_json(value, path)
    if isinstance(value, dict | list):  # Every value with a None comes this way, so it is quick.
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if type(item) not in _NO_FLOAT and (found := find_non_finite(item, f"{path}[{key!r}]")):
                return found
        return None
    whole = list(value) if isinstance(value, set | frozenset) else value
    parts = parts_of(whole, hidden=False) or {}
    return next(filter(None, (find_non_finite(v, path + step) for step, v in parts.items())), None)


def with_sent_type(problem: object, sent: object) -> str:
    """A decoder that says "got `str` - at `$.price`" saw only what a Decimal was written as."""
    text = str(problem)
    path = text.partition(" - at `$")[2].removesuffix("`")
    for step in re.findall(r"[.\[][^.\[]*", path):
        is_key = isinstance(sent, Mapping) and step.startswith(".")
        parts, step = parts_of(sent) or {}, f"[{step[1:]!r}]" if is_key else step
        if step not in parts:
            return text
        sent = parts[step]
    if isinstance(sent, str | int | float | None) or parts_of(sent) is not None:
        return text
    return f"{text}, which has the type {type(sent).__name__}"


def _is_unequal_copy(sent: object, received: object) -> bool:
    """Decimal("NaN") is unequal to its copy, and so is a time in an hour that a zone repeats."""
    if isinstance(sent, Decimal) and isinstance(received, Decimal):
        return sent.is_nan() and received.is_nan()
    if isinstance(sent, datetime) and isinstance(received, datetime):
        return bool(sent.tzinfo and received.tzinfo) and sent - received == timedelta()
    return False


def _class_of(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def _not_json(number: float, path: str) -> str:
    return f"`{path}` is {number}, which JSON cannot carry; use None, a string or a Decimal"
