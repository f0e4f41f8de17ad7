"""The cursor with which a listing or a bulk action goes on: a span of seqs, and a feed position.

A store that goes back in time gives out seqs again, so the span would then cover other jobs. The
position shows whether that has happened.
"""

import re

from wakeline_broker.contract import Span
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid
from wakeline_broker.shell.observing.feed import Feed

_CURSOR = re.compile(r"([0-9]{1,19})([<>])([0-9]{1,19})(?:@([0-9]{1,18}))?")


async def read(feed: Feed, cursor: str) -> Span | None:
    if not cursor:
        return None
    match = _CURSOR.fullmatch(cursor)
    if not match or max(int(match[1]), int(match[3])) > limits.INT63:
        raise invalid("cursor", cursor, "the next_cursor of an earlier page")
    if not await feed.still_has(int(match[4] or 0)):
        message = "the store has gone back in time since the previous page; start again"
        raise Refusal(Cause.WRONG_STATE, message, field="cursor")
    return Span(int(match[1]), int(match[3]), oldest_first=match[2] == ">")


async def make(feed: Feed, span: Span | None) -> str:
    if span is None:
        return ""
    return f"{span.low}{'>' if span.oldest_first else '<'}{span.high}@{await feed.newest()}"
