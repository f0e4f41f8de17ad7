"""Stands between a caller and a service, on a broker that has tokens."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from wakeline_broker.access import Principal, Scope, Tokens
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.rpc.disclosure import disclose
from wakeline_broker.rpc.rules import Rule
from wakeline_broker.shell.broker import Broker

T = TypeVar("T")

_UNKNOWN = "the token is unknown or revoked; set WAKELINE_TOKEN to a current one"


class Guarded:
    """An authenticated call. A service gets this for a context, so it cannot write past it."""

    def __init__(self, scope: Scope, rule: Rule, context: grpc.aio.ServicerContext[Any, Any]):
        self.scope = scope
        self._rule = rule
        self._context = context
        self._request: Message | None = None

    def invocation_metadata(self) -> Any:
        return self._context.invocation_metadata()

    async def admit(self, request: Message) -> Message:
        await self._rule.admit(self.scope, request)
        self._request = request
        return request

    async def admit_each(self, requests: AsyncIterator[Message]) -> AsyncIterator[Message]:
        async for request in requests:
            yield await self.admit(request)
            self._request = None
            del request  # Or a quiet stream would keep its last one.

    async def disclose(self, response: Message) -> Message:
        await disclose(self.scope, self._request, response)
        return response

    async def write(self, response: Message) -> None:
        await self._context.write(await self.disclose(response))


class Guard:
    def __init__(self, broker: Broker, tokens: Tokens) -> None:
        self._broker = broker
        self._tokens = tokens

    def enter(self, rule: Rule, context: grpc.aio.ServicerContext[Any, Any]) -> Guarded:
        said = dict(context.invocation_metadata() or ()).get("authorization", "")
        scheme, _, secret = str(said).partition(" ")
        if scheme.lower() != "bearer":
            message = "the broker needs a token; set WAKELINE_TOKEN to one from `wakeline tokens`"
            raise Refusal(Cause.UNAUTHENTICATED, message)
        if (principal := self._tokens.authenticate(secret)) is None:
            raise Refusal(Cause.UNAUTHENTICATED, _UNKNOWN)
        principal.require(*rule.any_of)
        return Guarded(Scope(self._broker, principal), rule, context)

    async def while_granted(self, principal: Principal, call: Coroutine[Any, Any, T]) -> T:
        """Runs a long call until it ends, or its token is revoked or changed."""
        result = asyncio.create_task(call)
        changed = asyncio.create_task(self._tokens.until_changed(principal))
        try:
            await asyncio.wait([result, changed], return_when=asyncio.FIRST_COMPLETED)
            if result.done():
                return result.result()
        finally:
            result.cancel()
            changed.cancel()
            await asyncio.gather(result, changed, return_exceptions=True)
        if self._tokens.current(principal):
            raise Refusal(Cause.TOKENS_CHANGED, "the token's grants have changed; call again")
        raise Refusal(Cause.UNAUTHENTICATED, _UNKNOWN)
