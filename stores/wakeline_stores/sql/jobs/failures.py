"""Failures as text in a column, with the bulk of a long one stored once and compressed.

A failure is written to a job's `details`, its history and the feed. A short one is plain JSON in
each, as all were in version 1. A long one is cut into pieces: its type, its message, and its
traceback's runs of indented lines with what lies between them. The indented lines are stack frames,
which every job that fails in the same place has in common. They go to `shared_texts`, and the
column keeps the rest. If the rest is long too, all of it goes there.

A shared text counts its uses, and goes in the commit that removes the last.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256

import msgspec

from wakeline_broker.contract import Failure
from wakeline_stores.sql.database import Session

_SHORT = 600
_FRAMES = re.compile(r"(\n[ \t].*(?:\n[ \t].*)*)")
_OPENING = '{"shared":"'
_DIGEST = 32
_encode = msgspec.json.Encoder().encode


class _Long(msgspec.Struct, gc=False):
    shared: str
    """The digest of a list, whose items take the places of the Nones among the pieces."""
    pieces: list[str | None]


class FailureWriter:
    """Makes one commit's columns. Each result of `pack` must be stored, and counts as a use."""

    def __init__(self) -> None:
        self._packed: dict[Failure, tuple[str, str]] = {}
        self._texts: dict[str, bytes] = {}
        self._uses: Counter[str] = Counter()

    def pack(self, failure: Failure | None) -> str | None:
        if failure is None:
            return None
        if (packed := self._packed.get(failure)) is None:
            packed = self._packed[failure] = self._split(failure)
        if packed[1]:
            self._uses[packed[1]] += 1
        return packed[0]

    def release(self, digests: Iterable[str | None]) -> None:
        """Give up a use of each, for the columns that are deleted or overwritten."""
        self._uses.subtract(filter(None, digests))

    async def save(self, db: Session) -> None:
        """Call this after `error_totals.count`. It locks the texts in sorted order."""
        net = sorted(self._uses.items())
        insert = db.sql.insert_batch("wl.shared_texts", digest="text", uses="bigint", data="bytea")
        await db.execute_batch(
            f"""{insert} ON CONFLICT (digest)
                DO UPDATE SET uses = wl.shared_texts.uses + excluded.uses""",
            [(digest, uses, self._texts.get(digest, b"")) for digest, uses in net if uses],
        )
        if fewer := [digest for digest, uses in net if uses < 0]:
            unused = (
                f"DELETE FROM wl.shared_texts WHERE digest {db.sql.in_list('$1')} AND uses <= 0"
            )
            await db.execute(unused, fewer)

    def _split(self, failure: Failure) -> tuple[str, str]:
        """The column, and the digest of what it shares."""
        if not is_long(failure):
            return _encode(failure).decode(), ""
        parts = _FRAMES.split(failure.traceback)
        pieces: list[str | None] = [failure.type, failure.message, *parts]
        shared: tuple[str, ...]
        if len(failure.message) + sum(map(len, parts[::2])) > _SHORT:
            shared, pieces = (failure.type, failure.message, failure.traceback), [None] * 3
        else:
            shared = tuple(parts[1::2])
            pieces[3::2] = [None] * len(shared)
        digest, self._texts[digest] = _compress(shared)
        return _encode(_Long(digest, pieces)).decode(), digest


def is_long(failure: Failure) -> bool:
    return len(failure.message) + len(failure.traceback) > _SHORT


def digest_of(column: str | None) -> str | None:
    """What a packed failure shares: empty if nothing, and None if there is no failure."""
    if column and column.startswith(_OPENING):
        return column[len(_OPENING) : len(_OPENING) + _DIGEST]
    return column and ""


def digest_in(column: str) -> str:
    """The SQL for the digest of what this column shares, or NULL."""
    start = len(_OPENING)
    return f"""CASE WHEN substr({column}, 1, {start}) = '{_OPENING}'
                    THEN substr({column}, {start + 1}, {_DIGEST}) END"""


def shared_by(column: str) -> str:
    """The SQL for what `unpack_failure` needs. A later statement might no longer find it."""
    lookup = f"SELECT data FROM wl.shared_texts WHERE digest = {digest_in(column)}"
    return f"CASE WHEN {column} IS NOT NULL THEN ({lookup}) END"


def unpack_failure(column: str | None, shared: bytes | None) -> Failure | None:
    if column is None:
        return None
    if shared is None:
        return msgspec.json.decode(column, type=Failure)
    missing = iter(_expand(shared))
    pieces = msgspec.json.decode(column, type=_Long).pieces
    kind, message, *traceback = (next(missing) if each is None else each for each in pieces)
    return Failure(kind, message, "".join(traceback))


@lru_cache(maxsize=128)
def _compress(pieces: tuple[str, ...]) -> tuple[str, bytes]:
    data = _encode(pieces)
    return sha256(data).hexdigest()[:_DIGEST], zlib.compress(data, 3)


@lru_cache(maxsize=128)
def _expand(shared: bytes) -> tuple[str, ...]:
    return msgspec.json.decode(zlib.decompress(shared), type=tuple[str, ...])
