"""`wakeline dev`: a broker and a tail in this process, and a worker in a child.

The app is imported only in the child, so the broker stays up through a reload or a broken edit.
"""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Annotated, Any

import uvloop

from wakeline import App
from wakeline.worker.options import Options
from wakeline.worker.process.signals import on_signals
from wakeline_broker.cli.commands.broker import DEFAULT_OPTIONS, BrokerOptions
from wakeline_broker.cli.dev.leftovers import LeftoverSchedules
from wakeline_broker.cli.dev.reloading import Reloader
from wakeline_broker.cli.options import (
    AppLogFormat,
    AppLogLevel,
    Concurrency,
    Grace,
    Json,
    ServedQueues,
    Target,
    option,
    with_weights,
)
from wakeline_broker.cli.output import print_transition
from wakeline_broker.cli.terminal import as_command_error, log_to_stderr, say
from wakeline_broker.server import BrokerError, Server, Settings, running


def dev(
    target: Target,
    /,
    *,
    options: BrokerOptions = DEFAULT_OPTIONS,
    queues: ServedQueues = (),
    concurrency: Concurrency = 32,
    grace: Grace = 25,
    reload: Annotated[
        bool,
        option("RELOAD", "Restart the worker when a Python file changes.", negative="--no-reload"),
    ] = True,
    json: Json = False,
    log_level: AppLogLevel = None,
    log_format: AppLogFormat = None,
) -> int:
    """Run a broker and a worker, and show transitions live, until Ctrl-C."""
    log_to_stderr(log_level, log_format, logging.WARNING)
    worker_options = Options.checked(with_weights(queues), concurrency, grace, burst=False)
    reloader = Reloader(target, worker_options, watch=reload)
    with as_command_error(BrokerError), on_signals(reloader.stop), contextlib.ExitStack() as stack:
        stack.callback(reloader.end_worker)  # If the broker never starts.
        if not reloader.load():  # A mistyped module should not leave a new database behind.
            return 0
        server = stack.enter_context(_broker(options.settings()))
        address = server.address
        if options.history != "off":
            stack.enter_context(_printing_transitions(address, json=json))
        stack.callback(reloader.end_worker)  # While the broker can take its outcomes.
        say(f"Running {target} with a broker listening on {address}. Ctrl-C stops both.")
        if server.dashboard_url:
            say(f"The dashboard is at {server.dashboard_url}")
        leftovers = LeftoverSchedules(App(address), own_store=options.store is None)
        return reloader.run(address, leftovers.review)


@contextlib.contextmanager
def _broker(settings: Settings) -> Iterator[Server]:
    started: Future[Server] = Future()
    stop: Future[None] = Future()

    async def serve() -> None:
        async with running(settings) as server:
            started.set_result(server)
            fault = asyncio.ensure_future(server.wait())
            await asyncio.wait([fault, asyncio.wrap_future(stop)], return_when="FIRST_COMPLETED")
            if not fault.cancel():
                os.kill(os.getpid(), signal.SIGTERM)  # Stops the worker.
                fault.result()

    with ThreadPoolExecutor(1, "broker") as thread:
        serving = thread.submit(uvloop.run, serve())
        try:
            either: list[Future[Any]] = [started, serving]
            wait(either, return_when="FIRST_COMPLETED")
            if not started.done():
                serving.result()
            yield started.result()
        finally:
            stop.set_result(None)
        serving.result()


@contextlib.contextmanager
def _printing_transitions(address: str, *, json: bool) -> Iterator[None]:
    def print_all() -> None:
        for transition in transitions:
            print_transition(transition, json=json)

    with App(address).tail() as transitions:
        printer = threading.Thread(target=print_all, name="tail", daemon=True)
        printer.start()
        yield
    printer.join(timeout=2)  # It may be stuck on a full pipe.
