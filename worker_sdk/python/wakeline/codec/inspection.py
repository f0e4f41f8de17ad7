"""What a function's signature and an annotation say, short of decoding anything."""

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.inspect import CustomType, DataclassType, Field, TimeType, Type, type_info

from wakeline.codec.parts import declared_fields, is_model

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        """Unlike `inspect.signature`, allows an annotation to name what is not yet defined."""
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
else:
    signature_of = inspect.signature


def holds_model(annotation: Any) -> bool:
    return any(
        isinstance(each, CustomType) and is_model(each.cls, or_class=True)
        for each in _types_in(type_info(annotation), set())
    )


def hides_changes(annotation: Any) -> bool:
    """Whether values of it can differ and yet be equal: in a time's zone, or an ignored field."""
    return any(
        isinstance(each, TimeType) or (isinstance(each, DataclassType) and _ignores_field(each.cls))
        for each in _types_in(type_info(annotation), set())
    )


def _ignores_field(kind: type) -> bool:
    fields = declared_fields(kind) or ()
    return not all(getattr(each, "compare", True) and getattr(each, "eq", True) for each in fields)


def _types_in(node: object, seen: set[int]) -> Iterator[object]:
    if isinstance(node, tuple):
        for each in node:
            yield from _types_in(each, seen)
    elif isinstance(node, Type | Field) and id(node) not in seen:
        seen.add(id(node))
        yield node
        yield from _types_in(msgspec.structs.astuple(node), seen)
