"""Finds out who makes a call, and ends a long call once its token changes."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from wakeline_broker.access import Principal, Tokens
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.rpc.requests import Context, header

T = TypeVar("T")

_UNKNOWN = "the token is unknown or revoked; set WAKELINE_TOKEN to a current one"


def authenticate(tokens: Tokens, context: Context) -> Principal:
    scheme, _, secret = header(context, "authorization").partition(" ")
    if scheme.lower() != "bearer":
        message = "the broker needs a token; set WAKELINE_TOKEN to one from `wakeline tokens`"
        raise Refusal(Cause.UNAUTHENTICATED, message)
    if (principal := tokens.authenticate(secret)) is None:
        raise Refusal(Cause.UNAUTHENTICATED, _UNKNOWN)
    return principal


def claimed_name(context: Context) -> str:
    """For the audit log of a broker without tokens: who the caller says that it is."""
    return limits.label("wakeline-actor-bin", header(context, "wakeline-actor-bin"))


async def while_granted(tokens: Tokens, principal: Principal, call: Coroutine[Any, Any, T]) -> T:
    """Runs a long call until it ends, or its token is revoked or changed."""
    result = asyncio.create_task(call)
    changed = asyncio.create_task(tokens.until_changed(principal))
    try:
        await asyncio.wait([result, changed], return_when=asyncio.FIRST_COMPLETED)
        if result.done():
            return result.result()
    finally:
        result.cancel()
        changed.cancel()
        await asyncio.gather(result, changed, return_exceptions=True)
    if tokens.current(principal):
        raise Refusal(Cause.TOKENS_CHANGED, "the token's grants have changed; call again")
    raise Refusal(Cause.UNAUTHENTICATED, _UNKNOWN)
