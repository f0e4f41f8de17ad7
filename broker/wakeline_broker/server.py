"""Runs a broker: opens its store, listens, and shuts down in the right order."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass

import uvloop

from wakeline_broker.access import Tokens
from wakeline_broker.contract import HistoryPolicy, Store, StoreError
from wakeline_broker.outbox import outbox_beside, relaying
from wakeline_broker.rpc.endpoint import Endpoint
from wakeline_broker.settings import (
    BrokerError,
    Settings,
    bind,
    cannot_listen,
    check_access,
    check_values,
)
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.runtime import Timing
from wakeline_broker.stores import open_store

__all__ = ["BrokerError", "Server", "Settings", "running", "serve"]

log = logging.getLogger("wakeline.broker")


@dataclass(frozen=True)
class Server:
    address: str
    broker: Broker
    _watching: "asyncio.Task[BaseException]"
    dashboard_url: str | None = None

    async def wait(self) -> None:
        """Raises BrokerError if a fault stops the broker. Never returns."""
        fault = await asyncio.shield(self._watching)
        raise BrokerError(f"stopped by an unexpected fault: {_one_line(fault)}") from fault


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Server]:
    tokens = check_access(settings)
    host = check_values(settings)
    migrate = settings.auto_migrate or not settings.store
    async with AsyncExitStack() as stack:
        bound = None
        if settings.dashboard != "off":
            bound = stack.enter_context(bind("--dashboard", settings.dashboard))
        with _store_explained():
            store = _store_of(settings, migrate)
            if store is not settings.store:
                stack.push_async_callback(store.close)
            timing = Timing(settings.lease, settings.poll_interval)
            broker = Broker(store, timing, settings.retention)
            stack.push_async_callback(broker.close)
        # Before the start: while this blocks the loop, an open transaction would keep its locks.
        dashboard = _prepare_dashboard(broker, bound, settings, tokens) if bound else None
        with _store_explained():
            if settings.auto_migrate and not isinstance(settings.store, str | None):
                await store.migrate()
            await broker.prepare()
            if outbox := outbox_beside(store, settings.schema):
                await stack.enter_async_context(relaying(broker, outbox, migrate))

        endpoint = Endpoint(broker, tokens)
        try:
            port = await endpoint.start(settings.listen, settings.security.tls)
        except RuntimeError as error:
            raise cannot_listen("--listen", settings.listen, "the address is in use") from error
        stack.push_async_callback(endpoint.stop)
        broker.begin_upkeep()
        watching = asyncio.create_task(_watch(broker, endpoint, tokens))
        stack.callback(watching.cancel)
        if dashboard:
            await stack.enter_async_context(dashboard)
        url = _dashboard_url(bound, settings) if bound else None
        yield Server(f"{host}:{port}", broker, watching, url)


def serve(settings: Settings) -> None:
    """Run a broker until SIGTERM or SIGINT."""

    async def main() -> None:
        task = asyncio.current_task()
        assert task is not None
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
        try:
            async with running(settings) as server:
                log.info("listening on %s", server.address)
                if server.dashboard_url:
                    log.info("the dashboard is at %s", server.dashboard_url)
                await server.wait()
        except asyncio.CancelledError:
            log.info("stopped")

    # Batches make many short-lived objects and no cycles, so collect far less often.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    uvloop.run(main())


def _store_of(settings: Settings, migrate: bool) -> Store:
    if isinstance(given := settings.store, str | None):
        return open_store(
            given or "sqlite:///wakeline.db",
            schema=settings.schema,
            history_policy=HistoryPolicy(settings.history),
            auto_migrate=migrate,
        )
    store = given() if callable(given) else given
    if not hasattr(store, "claim"):
        kind = type(store).__name__
        raise StoreError(f"store is a {kind}; give a URL, a store, or a function that makes one")
    return store


@contextmanager
def _store_explained() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise BrokerError(str(error)) from error
    except Exception as error:
        raise BrokerError(f"cannot use the store: {_one_line(error)}") from error


def _prepare_dashboard(
    broker: Broker, bound: socket.socket, settings: Settings, tokens: Tokens | None
) -> AbstractAsyncContextManager[None]:
    # Imported late, so that a broker without a dashboard does not pay for it.
    from wakeline_broker.dashboard import ExtensionError
    from wakeline_broker.dashboard.listener import prepare

    try:
        return prepare(broker, bound, settings.security, tokens, settings.dashboard_host)
    except ExtensionError as error:
        raise BrokerError(str(error)) from error


def _dashboard_url(bound: socket.socket, settings: Settings) -> str:
    scheme = "https" if settings.security.tls else "http"
    return f"{scheme}://{settings.dashboard.rpartition(':')[0]}:{bound.getsockname()[1]}"


async def _watch(broker: Broker, endpoint: Endpoint, tokens: Tokens | None) -> BaseException:
    health = broker.runtime.health
    while health.fatal is None:
        await health.changed.wait(1.0 if tokens else None)  # A file tells nobody of a change.
        await endpoint.set_ready(health.ready)
    log.error("stopping after an unexpected fault", exc_info=health.fatal)
    return health.fatal


def _one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
