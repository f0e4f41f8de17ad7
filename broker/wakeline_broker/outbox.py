"""Relays the jobs in the outbox beside the broker's own store, on the store's connections."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial

from wakeline.errors import WakelineError
from wakeline.outbox import JOBS_TOPIC, Relay, SqlOutbox, WakelinePublisher
from wakeline.outbox.sql.checks import no_relay
from wakeline_broker.contract import SqlConnections, Store, StoreError
from wakeline_broker.operations.caller import Caller
from wakeline_broker.rpc.jobs import enqueue
from wakeline_broker.shell.broker import Broker
from wakeline_broker.telemetry.relay import RelayMetrics
from wakeline_database.schema import VersionedSchema

log = logging.getLogger("wakeline.outbox")

_LOOK_SECONDS = 60.0


def outbox_beside(store: Store, schema: str) -> SqlOutbox | None:
    if store.supports_transactional_enqueue and isinstance(store, SqlConnections):
        # A store that was given as an object may have another schema than the broker's settings.
        own = getattr(store, "schema", None)
        return SqlOutbox(store, schema=own.name if isinstance(own, VersionedSchema) else schema)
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
    runtime, backlog = broker.runtime, broker.outbox_backlog
    relay = Relay(
        outbox,
        {JOBS_TOPIC: WakelinePublisher(partial(enqueue, Caller(broker)))},
        batch=2_000,
        lease=min(max(runtime.lease_seconds, 1), 10),
        poll=max(runtime.poll_interval / 10, 0.01),
    )
    metrics = RelayMetrics(outbox, relay)
    backlog.outbox, backlog.wake, backlog.metrics = outbox, relay.wake, metrics.families
    tasks = [
        asyncio.create_task(_keep_running(relay, outbox, 5 * runtime.poll_interval)),
        asyncio.create_task(report_unrelayed(outbox, [JOBS_TOPIC])),
    ]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await metrics.close()


async def _keep_running(relay: Relay, outbox: SqlOutbox, pause: float) -> None:
    """Only the check of the table's version ends a run."""
    said = ""
    while True:
        try:
            await relay.run()
        except Exception as error:
            with suppress(Exception):
                if str(error) != said and await outbox.exists():
                    log.error("the outbox is not relayed: %s", said := str(error))
        await asyncio.sleep(pause)


async def report_unrelayed(outbox: SqlOutbox, relayed: Collection[str]) -> None:
    """Logs the other topics whose first row is the same, unclaimed one, look after look."""
    ages: dict[str, float] = {}
    while True:
        with suppress(Exception):  # The relay meets the same fault, and logs it.
            waiting = await outbox.pending_topics()
            before, ages = ages, {each.topic: each.age for each in waiting if each.untouched}
            for topic in ages.keys() & before.keys() - set(relayed):
                if ages[topic] >= before[topic] + _LOOK_SECONDS * 0.99:
                    log.error("%s", no_relay(topic, ages[topic]))
        await asyncio.sleep(_LOOK_SECONDS)
