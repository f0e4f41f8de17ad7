"""Refuses a payload if decoding it would drop a field of a model, a dataclass or the like."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec.inspect as types

from wakeline.codec.model_shapes import shape_of_model
from wakeline.codec.parts import is_model
from wakeline.codec.pydantic_models import in_form
from wakeline.codec.roundtrip import are_equal
from wakeline.codec.serializers import CANNOT_ENCODE, decode_json, dump_json
from wakeline.codec.shapes import Array, Record, Shape, Unknown, array_of, mapping_of, one_of
from wakeline.codec.writer import OUTPUT

_RECORDS = (types.StructType, types.DataclassType, types.TypedDictType, types.NamedTupleType)


def shape_of_arguments(named: type, extra: Any) -> Shape | None:
    """None unless an argument may hold a record. `extra` is the annotation of `**kwargs`."""
    seen: dict[int, Shape] = {}
    arguments, others = types.multi_type_info([named, extra])
    assert isinstance(arguments, types.StructType)
    record = Record(takes_others=True, others=_shape(others, seen))
    for field in arguments.fields:
        record.add(field.encode_name, _shape(field.type, seen))
    return record if record.inner or record.others else None


def find_dropped(
    shape: Shape, plain: Any, arguments: object, decode: Callable[[Any], object]
) -> str | None:
    """Describes the first field that is lost. `decode` turns `plain` into the `arguments`."""
    if not (found := shape.unknown_in(plain)):
        return None
    kinds: dict[tuple[object, object], list[Unknown]] = {}
    for unknown in found:
        kinds.setdefault((unknown.record, unknown.name), []).append(unknown)
    with suppress(*CANNOT_ENCODE):
        # A model's own serializer may write a field that it works out from the others.
        for written in shape.unknown_in(decode_json(in_form(OUTPUT, dump_json, arguments))):
            kinds.pop((written.record, written.name), None)
    for alike in kinds.values():
        first = alike[0]
        if not first.doubtful or _makes_no_difference(alike, arguments, partial(decode, plain)):
            return f"Object contains unknown field `{first.name}` - at `${first.path}`"
    return None


def _makes_no_difference(alike: list[Unknown], whole: object, decode: Callable[[], object]) -> bool:
    """Only trials can tell whether a validator reads a field, as one does that renames it.

    Leaving it out is not enough, since its value may be the default of the field that it becomes.
    """
    sent = [each.holder.pop(each.name) for each in alike]
    try:
        if not are_equal(whole, decode()):
            return False
        for stand_in in (None, "?"):
            for each in alike:
                each.holder[each.name] = stand_in
            if not are_equal(whole, decode()):
                return False
        return True
    except Exception:  # A validator may raise anything at data that it never expected.
        return False
    finally:
        for each, value in zip(alike, sent, strict=True):
            each.holder[each.name] = value


def _shape(node: types.Type, seen: dict[int, Shape]) -> Shape | None:
    if id(node) in seen:
        return seen[id(node)]
    if isinstance(node, _RECORDS):
        return _record(node, seen)
    if isinstance(node, types.Metadata):
        return _shape(node.type, seen)
    if isinstance(node, types.CollectionType):
        return array_of([], _shape(node.item_type, seen))
    if isinstance(node, types.TupleType):
        return array_of([_shape(each, seen) for each in node.item_types])
    if isinstance(node, types.DictType):
        return mapping_of(_shape(node.value_type, seen))
    if isinstance(node, types.UnionType):
        return one_of([_shape(each, seen) for each in node.types])
    if isinstance(node, types.CustomType) and is_model(node.cls, or_class=True):
        return shape_of_model(node.cls)
    return None


def _record(node: Any, seen: dict[int, Shape]) -> Shape:
    """It is noted before its fields are read, since they may lead back to it."""
    # Pydantic's way for a class that is not a model to say so.
    ignores = getattr(node.cls, "__pydantic_config__", {}).get("extra") in ("ignore", "allow")
    tag_field = getattr(node, "tag_field", None)
    if isinstance(node, types.NamedTupleType) or getattr(node, "array_like", False):
        seen[id(node)] = array = Array([None] if tag_field else [], closed=not ignores)
        array.first += [_shape(field.type, seen) for field in node.fields]
        return array
    seen[id(node)] = record = Record(takes_others=ignores)
    if tag_field:
        record.add(tag_field)
        record.tags[tag_field] = [node.tag]
    for field in node.fields:
        record.add(field.encode_name, _shape(field.type, seen))
    return record
