"""Payloads and outputs of jobs whose handlers this process does not know."""

from collections.abc import Mapping
from typing import Any

from wakeline.codec.registry import Codec, compressor_named, expand, serializer_named
from wakeline.codec.serializers import PROTOBUF, encode_json
from wakeline.errors import ArgumentMismatch, Refused, Undecodable


def encode_plain_arguments(
    arguments: Mapping[str, Any] | None, codec: Codec | None = None
) -> bytes:
    if not isinstance(arguments, Mapping | None):
        kind = type(arguments).__name__
        raise ArgumentMismatch(f"arguments travel by name; give a mapping, not a {kind}")
    named = dict(arguments or {})
    try:
        return codec.encode(named) if codec else encode_json(named, "arguments")
    except Refused:
        raise
    except ValueError as error:
        raise ArgumentMismatch(f"cannot encode the arguments: {error}") from None


def decode_plain(data: bytes, content_type: str = "", encoding: str = "", empty: Any = None) -> Any:
    """Gives plain values, or bytes where the format is unknown or needs a schema."""
    try:
        compressor = compressor_named(encoding)
    except Undecodable:
        return data
    try:
        serializer = serializer_named(content_type)
    except Undecodable:
        return compressor.decompress(data)
    data = expand(data, serializer, compressor)
    if serializer.name == PROTOBUF:
        return data
    return serializer.deserialize(data) if data else empty
