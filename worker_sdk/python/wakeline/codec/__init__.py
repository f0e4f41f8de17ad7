"""Serializers and compressors, for jobs and envelopes alike.

A writer chooses a `Codec`. Its two names travel with the bytes, and `decode` reads by them.
"""

from wakeline.codec.compressors import MAX_EXPANDED_BYTES, Compressor, Gzip, Uncompressed, Zstd
from wakeline.codec.inspection import signature_of
from wakeline.codec.plain import decode_plain, encode_checkpoint, encode_plain_arguments
from wakeline.codec.registry import (
    Codec,
    compressor_named,
    decode,
    register_compressor,
    register_serializer,
    serializer_named,
)
from wakeline.codec.serializers import (
    JSON,
    MESSAGEPACK,
    PROTOBUF,
    Json,
    MessagePack,
    Protobuf,
    Serializer,
    decode_json,
    encode_json,
)
from wakeline.codec.signature import Signature

__all__ = [
    "JSON",
    "MAX_EXPANDED_BYTES",
    "MESSAGEPACK",
    "PROTOBUF",
    "Codec",
    "Compressor",
    "Gzip",
    "Json",
    "MessagePack",
    "Protobuf",
    "Serializer",
    "Signature",
    "Uncompressed",
    "Zstd",
    "compressor_named",
    "decode",
    "decode_json",
    "decode_plain",
    "encode_checkpoint",
    "encode_json",
    "encode_plain_arguments",
    "register_compressor",
    "register_serializer",
    "serializer_named",
    "signature_of",
]
