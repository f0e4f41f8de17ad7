"""Relays the jobs in the outbox beside the broker's own store, on the store's connections."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from wakeline.errors import WakelineError
from wakeline.outbox import JOBS_TOPIC, Relay, SqlOutbox, WakelinePublisher
from wakeline_broker.contract import SqlConnections, Store, StoreError
from wakeline_broker.operations.caller import Caller
from wakeline_broker.rpc.jobs import enqueue
from wakeline_broker.shell.broker import Broker

log = logging.getLogger("wakeline.outbox")


def outbox_beside(store: Store, schema: str) -> SqlOutbox | None:
    if store.supports_transactional_enqueue and isinstance(store, SqlConnections):
        return SqlOutbox(store, schema=schema)
    return None


@asynccontextmanager
async def relaying(broker: Broker, outbox: SqlOutbox, auto_migrate: bool) -> AsyncIterator[None]:
    """A store without the table is served all the same, and relayed once it has one."""
    try:
        if auto_migrate:
            await outbox.migrate()
        elif await outbox.database.version():
            await outbox.initialise()
        else:
            log.info("the store has no outbox; `wakeline schema migrate` adds one")
    except WakelineError as error:
        raise StoreError(str(error)) from error
    task = asyncio.create_task(_relay(broker, outbox))
    broker.outbox_backlog.outbox = outbox
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _relay(broker: Broker, outbox: SqlOutbox) -> None:
    runtime = broker.runtime
    relay = Relay(
        outbox,
        {JOBS_TOPIC: WakelinePublisher(partial(enqueue, Caller(broker)))},
        batch=2_000,
        lease=min(max(runtime.lease_seconds, 1), 10),
        poll=max(runtime.poll_interval / 10, 0.01),
    )
    broker.outbox_backlog.wake = relay.wake
    while True:
        with suppress(Exception):  # Only the check of the table's version ends a run.
            await relay.run()
        await asyncio.sleep(5 * runtime.poll_interval)
