"""The dashboard inside another application."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from typing import Self

from starlette.types import Receive, Scope, Send

from wakeline_broker.contract import DEFAULT_SCHEMA, HistoryPolicy
from wakeline_broker.dashboard.app import App
from wakeline_broker.dashboard.extension_api import Extension
from wakeline_broker.dashboard.extensions import installed
from wakeline_broker.dashboard.site import Authorize
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store


class Dashboard:
    """An ASGI app to mount under any path. Enter it in the host's lifespan, or close it there.

    `source` is a store's URL, or a broker that runs on the host's event loop. `authorize` says who
    a request comes from, or None to turn it away. `hosts` are the names by which it may be reached,
    besides localhost and IP addresses. Without `extensions`, it has those that are installed.
    """

    def __init__(
        self,
        source: str | Broker,
        *,
        authorize: Authorize,
        hosts: Collection[str] = (),
        extensions: Sequence[Extension] | None = None,
        schema: str = DEFAULT_SCHEMA,
        history: str = HistoryPolicy.FAILURE_DETAIL,
    ) -> None:
        self._source = source
        self._authorize = authorize
        self._hosts = [hosts] if isinstance(hosts, str) else hosts
        self._extensions = installed() if extensions is None else extensions
        self._schema = schema
        self._history = HistoryPolicy(history)
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._app: App | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await (await self._open())(scope, receive, send)

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        async with self._opening:
            self._app = None
            await self._stack.aclose()

    async def _open(self) -> App:
        async with self._opening, AsyncExitStack() as stack:
            if self._app is None:
                if isinstance(broker := self._source, str):
                    store = open_store(broker, schema=self._schema, history_policy=self._history)
                    stack.push_async_callback(store.close)
                    broker = Broker(store)
                    stack.push_async_callback(broker.close)
                    await broker.attach()
                self._app = App(broker, self._authorize, self._hosts, self._extensions)
                stack.callback(self._app.close)
                self._stack = stack.pop_all()
            return self._app
