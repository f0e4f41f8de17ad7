"""Adds a token to every call of a blocking or an asyncio channel.

gRPC's call credentials need TLS and start a thread for each call, and its interceptors change how
calls are cancelled. This only adds metadata.
"""

from typing import Any

SHAPES = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")


class BearerChannel:
    def __init__(self, channel: Any, token: str) -> None:
        self._channel = channel
        self._header = ("authorization", f"Bearer {token}")

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._channel, name)
        if name not in SHAPES:
            return member
        return lambda *args, **options: _Method(member(*args, **options), self._header)

    async def __aenter__(self) -> "BearerChannel":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close(None)


class _Method:
    def __init__(self, method: Any, header: tuple[str, str]) -> None:
        self._method = method
        self._header = header

    def __call__(self, request: Any, timeout: float | None = None, metadata: Any = ()) -> Any:
        return self._method(request, timeout=timeout, metadata=(*metadata, self._header))

    def future(self, request: Any, timeout: float | None = None, metadata: Any = ()) -> Any:
        return self._method.future(request, timeout=timeout, metadata=(*metadata, self._header))
