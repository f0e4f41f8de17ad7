"""Shrinks bytes, and expands them again without ever holding more than a limit."""

from __future__ import annotations

import io
import zlib
from types import ModuleType
from typing import Protocol

from wakeline.errors import MissingCodec, Undecodable

MAX_EXPANDED_BYTES = 32 * 1024 * 1024


class Compressor(Protocol):
    @property
    def name(self) -> str:
        """The lower-case encoding that travels with the bytes."""

    def compress(self, data: bytes) -> bytes: ...

    def decompress(self, data: bytes, limit: int = MAX_EXPANDED_BYTES) -> bytes:
        """Raises Undecodable if the bytes are damaged, or as soon as they expand past `limit`."""


class Uncompressed:
    name = ""

    def compress(self, data: bytes) -> bytes:
        return data

    def decompress(self, data: bytes, limit: int = MAX_EXPANDED_BYTES) -> bytes:
        check_expanded(len(data), limit)
        return data


class Gzip:
    name = "gzip"

    def compress(self, data: bytes) -> bytes:
        return zlib.compress(data, wbits=31)  # A gzip header with no time in it.

    def decompress(self, data: bytes, limit: int = MAX_EXPANDED_BYTES) -> bytes:
        import gzip

        try:
            expanded = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Undecodable(f"the bytes are not valid gzip: {error}") from None
        check_expanded(len(expanded), limit)
        return expanded


class Zstd:
    name = "zstd"

    def compress(self, data: bytes) -> bytes:
        compressed: bytes = _zstandard().compress(data)
        return compressed

    def decompress(self, data: bytes, limit: int = MAX_EXPANDED_BYTES) -> bytes:
        zstandard = _zstandard()
        try:
            # The library believes a size that the frame declares, whatever the limit.
            check_expanded(zstandard.frame_content_size(data), limit)
            expanded: bytes = zstandard.ZstdDecompressor().decompress(
                data, max_output_size=limit, allow_extra_data=False
            )
        except zstandard.ZstdError as error:
            raise Undecodable(
                f"the bytes are not one zstd frame within the limit of {limit:,} bytes: {error}"
            ) from None
        return expanded


def check_expanded(size: int, limit: int) -> None:
    if size > limit:
        raise Undecodable(
            f"the bytes expand past the limit of {limit:,}; "
            "store the data elsewhere and pass a reference"
        )


def _zstandard() -> ModuleType:
    try:
        import zstandard
    except ImportError:
        raise MissingCodec("zstd needs a library: pip install 'wakeline[zstd]'") from None
    return zstandard
