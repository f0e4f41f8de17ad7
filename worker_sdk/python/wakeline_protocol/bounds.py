"""The bounds that the broker enforces, and that the SDK checks before it sends."""

LABEL_BYTES = 255
CONTENT_BYTES = 2 * 1024 * 1024
"""For a payload, an output or a checkpoint."""
TAGS = 32
BATCH = 10_000
"""The items of one request."""

SMALL_BYTES = 8 * 1024
LARGE_BYTES = 256 * 1024


def size_class(size: int) -> int:
    """0, 1 or 2. Requests wait only behind those of their own class, in the SDK and the broker."""
    return (size > SMALL_BYTES) + (size > LARGE_BYTES)
