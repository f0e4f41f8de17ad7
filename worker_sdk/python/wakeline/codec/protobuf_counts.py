"""Counts what a protobuf message holds without parsing it, which can take 100 times its size."""

from functools import cache
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 3: 0, 4: 0, 5: 4}
_PACKED_SIZES = {
    FieldDescriptor.TYPE_DOUBLE: 8,
    FieldDescriptor.TYPE_FIXED64: 8,
    FieldDescriptor.TYPE_SFIXED64: 8,
    FieldDescriptor.TYPE_FLOAT: 4,
    FieldDescriptor.TYPE_FIXED32: 4,
    FieldDescriptor.TYPE_SFIXED32: 4,
}
_FEW = 200


class _Field(NamedTuple):
    name: str
    inner: Descriptor | None
    is_record: bool
    """Whether the parser makes a new message each time that it meets this field."""
    repeated: bool
    packed_size: int


def overfull(kind: Descriptor, data: bytes, records: int, fields: int) -> str | None:
    """The field at which the message passes `records` inner messages, or `fields` values in all.

    Nor may one message have over `records` entries. Most messages need no full count. Raises
    DecodeError if one that does is damaged.
    """
    if len(data) <= records or not _count(kind, data, records, _FEW):
        return None
    tags, packs = _growing_tags(kind)
    tagged = len(data) - len(data.translate(None, tags))
    if tagged <= records and (not packs or len(data) <= fields):
        return None
    return _count(kind, data, records, fields)


def _count(kind: Descriptor, data: bytes, records: int, fields: int) -> str | None:
    at, end, known, name = 0, len(data), _fields(kind), kind.name
    entries, most = 0, records
    outer: list[tuple[int, dict[int, _Field], int]] = []
    while at < end or outer:
        if at >= end:
            end, known, entries = outer.pop()
            continue
        tag, at = _varint(data, at)
        fields -= 1
        if field := known.get(tag >> 3):
            name = field.name
            entries += field.repeated
        if tag & 7 == _DELIMITED:
            size, at = _varint(data, at)
            if at + size > end:
                raise DecodeError("a field is longer than its message")
            if field and field.inner:
                records -= field.is_record
                outer.append((end, known, entries))
                end, known, entries = at + size, _fields(field.inner), 0
            else:
                at += size
                fields -= size // field.packed_size if field and field.packed_size else 0
        elif tag & 7 == _VARINT:
            at = _varint(data, at)[1]
        else:
            at += _FIXED_SIZES.get(tag & 7, 0)
        if records < 0 or fields < 0 or entries > most:
            return name
    return None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError("a number has no end")


@cache
def _fields(kind: Descriptor) -> dict[int, _Field]:
    return {field.number: _describe(field) for field in kind.fields}


def _describe(field: Any) -> _Field:
    # protobuf 5 has only `label`, and protobuf 7 only `is_repeated`.
    repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == 3
    inner = field.message_type
    is_pair = inner is not None and inner.GetOptions().map_entry
    of_scalars = is_pair and inner.fields_by_name["value"].message_type is None
    is_record = bool(inner and (repeated or field.containing_oneof) and not of_scalars)
    packs = repeated and not inner and field.type not in (field.TYPE_STRING, field.TYPE_BYTES)
    packed_size = _PACKED_SIZES.get(field.type, 1) if packs else 0
    return _Field(field.name, inner, is_record, repeated, packed_size)


@cache
def _growing_tags(kind: Descriptor) -> tuple[bytes, bool]:
    """The bytes with which an entry can begin, at any depth, and whether some need none."""
    tags, packs, kinds = set(), False, [kind]
    for each in kinds:
        for number, field in _fields(each).items():
            packs |= field.packed_size > 0
            if field.repeated or field.is_record:
                low = (number << 3 | _DELIMITED) & 0x7F
                tags |= {low, low | 0x80} if number < 16 else {low | 0x80}
            if field.inner and field.inner not in kinds:
                kinds.append(field.inner)
    return bytes(tags), packs
