"""Cuts lists into pages that fit a message, and spells the cursors with which they go on."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from google.protobuf.message import Message

from wakeline_broker.contract import Span
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid
from wakeline_broker.shell.observing.feed import Feed

M = TypeVar("M", bound=Message)
T = TypeVar("T")

PAGE = 1000

_PAGE_BYTES = 3 * 1024 * 1024
_SPAN = re.compile(r"([0-9]{1,19})([<>])([0-9]{1,19})(?:@([0-9]{1,18}))?")


def fitting(messages: Iterable[M], limit: int = PAGE) -> list[M]:
    """The first messages that fit one page; at least one."""
    page: list[M] = []
    size = 0
    for message in islice(messages, limit):
        size += message.ByteSize()
        if page and size > _PAGE_BYTES:
            break
        page.append(message)
    return page


def page(
    items: Sequence[T], key: Callable[[T], object], spell: Callable[[T], M], limit: int = PAGE
) -> tuple[list[M], str]:
    """The first page and, if any item is left over, the key of its last as the next cursor."""
    page = fitting(map(spell, items), limit)
    return page, str(key(items[len(page) - 1])) if len(page) < len(items) else ""


def page_after(
    cursor: str, items: Sequence[T], name: Callable[[T], str], spell: Callable[[T], M]
) -> tuple[list[M], str]:
    """The page that follows the cursor in a whole list, which is sorted by name."""
    return page([item for item in items if name(item) > cursor], name, spell)


def read_cursor(cursor: str) -> int:
    """A cursor that is a seq or a position. 0 if there is none."""
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise invalid("cursor", cursor, "the next_cursor of an earlier page")
    return int(cursor or 0)


async def span_cursor(feed: Feed, span: Span | None) -> str:
    """The cursor of a search for jobs: a span of seqs, and a feed position.

    A store that goes back in time gives out seqs again, so the span would then cover other jobs.
    The position shows whether that has happened.
    """
    if span is None:
        return ""
    return f"{span.low}{'>' if span.oldest_first else '<'}{span.high}@{await feed.newest()}"


async def read_span(feed: Feed, cursor: str) -> Span | None:
    if not cursor:
        return None
    match = _SPAN.fullmatch(cursor)
    if not match or max(int(match[1]), int(match[3])) > limits.INT63:
        raise invalid("cursor", cursor, "the next_cursor of an earlier page")
    if not await feed.still_has(int(match[4] or 0)):
        message = "the store has gone back in time since the previous page; start again"
        raise Refusal(Cause.WRONG_STATE, message, field="cursor")
    return Span(int(match[1]), int(match[3]), oldest_first=match[2] == ">")
