"""Estimates the memory that bytes would take once decoded, without decoding them.

Thirty megabytes of `[],` compress to 30 kB and decode to 700 MB. Real data that takes much memory
does not compress so well, so what is allowed grows with the compressed size. The TypeScript SDK's
footprint.ts gives the same estimates.
"""

import re

from wakeline.codec.serializers import JSON, MESSAGEPACK
from wakeline.limits import MAX_PAYLOAD_BYTES

FREE_BYTES = 192 * 1024 * 1024
PER_COMPRESSED_BYTE = 128

_SLICE = 64 * 1024
# MessagePack's nil, booleans and numbers.
_WIDE = rb"[\xcb\xcf\xd3].{8}|[\xca\xce\xd2].{4}|[\xcd\xd1]..|[\xcc\xd0]."
_SCALARS = re.compile(rb"(?:[\x00-\x7f\xe0-\xff\xc0-\xc3]++|%b)*+" % _WIDE, re.DOTALL)
_WIDE_NUMBERS = re.compile(rb"(?:%b)++" % _WIDE, re.DOTALL)
# -32 to -6 take one byte each, yet Python makes an object of each.
_UNSHARED = bytes(range(0xE0, 0xFB))
# By first byte: how many bytes give the length, and how many follow besides.
_BLOBS = {0xD9: (1, 0), 0xDA: (2, 0), 0xDB: (4, 0), 0xC4: (1, 0), 0xC5: (2, 0), 0xC6: (4, 0)}
_BLOBS |= {0xC7: (1, 1), 0xC8: (2, 1), 0xC9: (4, 1)}
_BLOBS |= {0xD4 + power: (0, 1 + 2**power) for power in range(5)}
_BLOBS |= {0xA0 + length: (0, length) for length in range(32)}


def allowance(compressed_size: int) -> int:
    return FREE_BYTES + PER_COMPRESSED_BYTE * compressed_size


def is_too_dense(expanded: bytes, content_type: str, compressed_size: int) -> bool:
    """Never true of what could have been sent without compression."""
    if len(expanded) <= MAX_PAYLOAD_BYTES:
        return False
    return exceeds(expanded, content_type, allowance(compressed_size))


def exceeds(data: bytes, content_type: str, limit: int) -> bool:
    """False for a format that it does not know."""
    if content_type == JSON:
        return _json_exceeds(data, limit)
    return content_type == MESSAGEPACK and _messagepack_exceeds(data, limit)


def _estimate(values: int, lists: int, objects: int, pairs: int, strings: int) -> int:
    """Decoders share the names of fields, and an empty object has no table."""
    tables, texts = min(objects, pairs), max(strings - pairs, 0)
    return 8 * values + 56 * (lists + objects) + 120 * tables + 48 * texts


def _json_exceeds(data: bytes, limit: int) -> bool:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    commas = lists = objects = pairs = quotes = 0
    for start in range(0, len(data), _SLICE):
        pieces = data[start : start + _SLICE].split(b'"')
        syntax = b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        commas += syntax.count(b",")
        lists += syntax.count(b"[")
        objects += syntax.count(b"{")
        pairs += syntax.count(b":")
        if _estimate(commas + lists + objects, lists, objects, pairs, quotes // 2) > limit:
            return True
    return False


def _messagepack_exceeds(data: bytes, limit: int) -> bool:
    at = values = lists = objects = pairs = strings = unshared = 0
    while at < len(data):
        # The estimate is the costly part, so it is made once a slice.
        end = min(at + _SLICE, len(data))
        while at < end:
            first = data[at]
            at += 1
            if blob := _BLOBS.get(first):
                width, more = blob
                at += width + more + (int.from_bytes(data[at : at + width]) if width else 0)
                strings += 1
            elif 0x80 <= first <= 0x9F or 0xDC <= first <= 0xDF:
                length = first & 0x0F
                if first > 0x9F:
                    width = 4 if first & 1 else 2
                    length, at = int.from_bytes(data[at : at + width]), at + width
                values += length
                if first < 0x90 or first > 0xDD:
                    objects, pairs = objects + 1, pairs + length
                else:
                    lists += 1
            elif scalars := _SCALARS.match(data, at - 1, end + 8):
                at = max(at, scalars.end())
                narrow = _WIDE_NUMBERS.sub(b"", scalars[0])
                unshared += len(narrow) - len(narrow.translate(None, _UNSHARED))
        if _estimate(values, lists, objects, pairs, strings) + 32 * unshared > limit:
            return True
    return False
