"""Turns values into bytes, and rebuilds them as an annotation describes."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePath
from typing import Any, Protocol, TypeGuard, cast

import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message

from wakeline.codec import protobuf_counts
from wakeline.codec.pydantic_models import dump_model, is_secret, load_model, secret_advice
from wakeline.codec.roundtrip import find_non_finite
from wakeline.errors import Undecodable

JSON = "application/json"
MESSAGEPACK = "application/msgpack"
PROTOBUF = "application/protobuf"

CANNOT_ENCODE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
CANNOT_DECODE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

MAX_MESSAGES = 2_000_000
_EXACT_IN_A_DOUBLE = 2**53

# Subclasses, such as Django's SafeString, NumPy's float64 and Pendulum's DateTime, travel as these.
_AS_BASE: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    float: float,
    int: int,
    bytes: bytes,
    Decimal: Decimal,
    datetime: lambda value: datetime.combine(value, datetime.timetz(value)),
    date: lambda value: date(value.year, value.month, value.day),
    timedelta: lambda value: timedelta.__pos__(value),
}


class Serializer(Protocol):
    @property
    def name(self) -> str:
        """The lower-case content type that travels with the bytes."""

    def serialize(self, value: Any) -> bytes:
        """Raises ValueError if the format cannot carry the value."""

    def deserialize(self, data: bytes, kind: Any = Any) -> Any:
        """Rebuilds a value of the annotation `kind`, or plain data for Any.

        Raises Undecodable for bytes of another format, and ValueError if they do not fit `kind`.
        """


def to_plain(value: Any) -> Any:
    """msgspec's hook for encoding the types that it does not know."""
    if isinstance(value, PurePath):
        return str(value)
    for base, plain in _AS_BASE.items():
        if issubclass(type(value), base):
            return plain(value)
    if isinstance(value, type):
        raise TypeError(f"JSON cannot carry the class {value.__name__}; pass an instance or a name")
    if hasattr(value, "model_dump"):
        return dump_model(value)
    if hasattr(value, "casefold"):  # A lazy string, such as a translation.
        return str.__str__(str(value))
    if is_secret(value):
        raise TypeError(secret_advice(f"a {type(value).__name__}"))
    raise TypeError(f"JSON cannot carry the type {type(value).__name__}; use an id or plain data")


def from_plain(kind: Any, value: Any) -> Any:
    """msgspec's hook for decoding the types that it does not know."""
    if hasattr(kind, "model_validate_json"):
        return load_model(kind, dump_json(value))
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    if (
        isinstance(kind, type)
        and type(value) in (str, int, float)
        and issubclass(kind, type(value))
    ):
        return kind(value)
    return value  # msgspec refuses it unless it is an instance of `kind`.


dump_json = msgspec.json.Encoder(enc_hook=to_plain).encode


def encode_json(value: object, path: str) -> bytes:
    """Encodes a value that has no annotation. Raises ValueError if JSON cannot carry it."""
    try:
        data = dump_json(value)
    except CANNOT_ENCODE as error:
        raise ValueError(error) from None
    if b"null" in data:
        plain = msgspec.to_builtins(value, enc_hook=to_plain)
        if problem := find_non_finite(plain, path):
            raise ValueError(problem)
    return data


def decode_json(data: bytes) -> Any:
    """Decodes a payload or an output that has no annotation."""
    try:
        return msgspec.json.decode(data)
    except CANNOT_DECODE as error:
        raise Undecodable(f"the bytes are not valid JSON: {error}") from None


def is_message(kind: Any) -> TypeGuard[type[Message]]:
    return isinstance(kind, type) and issubclass(kind, Message)


class Json:
    name = JSON

    def serialize(self, value: Any) -> bytes:
        return encode_json(value, "value")

    def deserialize(self, data: bytes, kind: Any = Any) -> Any:
        try:
            return _decoder(msgspec.json.Decoder, kind)(data)
        except CANNOT_DECODE as error:
            decode_json(data)  # Decoding stops at the first misfit, and the rest may be garbage.
            raise ValueError(error) from None


class MessagePack:
    name = MESSAGEPACK

    def serialize(self, value: Any) -> bytes:
        try:
            return msgspec.msgpack.encode(value, enc_hook=to_plain)
        except CANNOT_ENCODE as error:
            raise ValueError(str(error).replace("JSON", "MessagePack", 1)) from None

    def deserialize(self, data: bytes, kind: Any = Any) -> Any:
        try:
            return _decoder(msgspec.msgpack.Decoder, kind)(data)
        except CANNOT_DECODE as error:
            try:
                msgspec.msgpack.decode(data)
            except CANNOT_DECODE as cause:
                raise Undecodable(f"the bytes are not valid MessagePack: {cause}") from None
            raise ValueError(error) from None


class Protobuf:
    """A generated message travels as itself, and any other value as a google.protobuf.Value."""

    name = PROTOBUF

    def serialize(self, value: Any) -> bytes:
        from google.protobuf import json_format, struct_pb2

        if isinstance(value, Message):
            return value.SerializeToString()
        plain = decode_json(encode_json(value, "value"))
        _check_integers(plain)
        try:
            return json_format.ParseDict(plain, struct_pb2.Value()).SerializeToString()
        except json_format.ParseError as error:
            raise ValueError(error) from None

    def deserialize(self, data: bytes, kind: Any = Any) -> Any:
        from google.protobuf import json_format, struct_pb2

        try:
            descriptor = (kind if is_message(kind) else struct_pb2.Value).DESCRIPTOR
            if protobuf_counts.overfull(
                cast(Descriptor, descriptor), data, MAX_MESSAGES, len(data)
            ):
                raise Undecodable(
                    f"the bytes hold over {MAX_MESSAGES:,} protobuf messages or entries; "
                    "store the data elsewhere and pass a reference"
                )
            if is_message(kind):
                return kind.FromString(data)
            plain = json_format.MessageToDict(struct_pb2.Value.FromString(data))
        except (DecodeError, ValueError) as error:
            raise Undecodable(f"the bytes are not valid protobuf: {error}") from None
        return Json().deserialize(dump_json(_restore_integers(plain)), kind)


def _check_integers(plain: Any) -> None:
    if isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            _check_integers(item)
    elif isinstance(plain, int) and abs(plain) > _EXACT_IN_A_DOUBLE:
        raise ValueError(
            f"a google.protobuf.Value would round {plain}, which is past 2**53; "
            "pass a string or a generated message"
        )


def _restore_integers(plain: Any) -> Any:
    """A google.protobuf.Value holds every number as a double."""
    if isinstance(plain, dict):
        return {key: _restore_integers(item) for key, item in plain.items()}
    if isinstance(plain, list):
        return [_restore_integers(item) for item in plain]
    if isinstance(plain, float) and plain.is_integer() and abs(plain) <= _EXACT_IN_A_DOUBLE:
        return int(plain)
    return plain


@lru_cache(maxsize=1024)
def _decoder(make: Any, kind: Any) -> Callable[[bytes], Any]:
    decode: Callable[[bytes], Any] = make(kind, dec_hook=from_plain).decode
    return decode
