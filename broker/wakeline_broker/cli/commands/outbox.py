"""`wakeline relay` and `wakeline outbox`."""

import asyncio
import json as json_
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import App, Parameter

import wakeline
from wakeline.escaping import escape_controls
from wakeline.outbox import JOBS_TOPIC, Relay, SqlOutbox, WakelinePublisher
from wakeline_broker.cli.options import (
    Json,
    Limit,
    LogFormat,
    LogLevel,
    Schema,
    Url,
    comma_list,
    duration,
    option,
)
from wakeline_broker.cli.output import counted
from wakeline_broker.cli.terminal import CommandError, log_to_stderr, say, until_stopped
from wakeline_broker.contract import DEFAULT_SCHEMA, Store, StoreError
from wakeline_broker.outbox import outbox_beside, report_unrelayed
from wakeline_broker.stores import open_store
from wakeline_broker.telemetry.relay import RelayMetrics
from wakeline_broker.telemetry.relay_listener import serving

T = TypeVar("T")

log = logging.getLogger("wakeline.outbox")
outbox = App(name="outbox", help="Count, list, retry and clean an outbox's rows.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Table:
    store: Annotated[str, option("STORE", "The URL of the database that has the outbox.")]
    schema: Schema = DEFAULT_SCHEMA

    def use(self, action: Callable[[SqlOutbox], Awaitable[T]], *, migrate: bool = False) -> T:
        async def checked(table: SqlOutbox) -> T:
            await (table.migrate() if migrate else table.initialise())
            return await action(table)

        return self.use_unchecked(checked, create=migrate)

    def use_unchecked(self, action: Callable[[SqlOutbox], Awaitable[T]], *, create: bool) -> T:
        async def on_table(store: Store) -> T:
            if (table := outbox_beside(store, self.schema)) is None:
                raise CommandError("an outbox needs a sqlite:/// or postgresql:// URL")
            if table.database.connections.dialect != "sqlite":
                return await action(table)
            # The store would lock the file against brokers and other relays.
            if not (create or (path := Path(self.store.partition(":///")[2])).exists()):
                raise CommandError(f"{path} does not exist; check the URL")
            table = SqlOutbox(self.store, schema=self.schema)
            try:
                return await action(table)
            finally:
                await table.close()

        return self.use_store(on_table, "outbox")

    def use_store(self, action: Callable[[Store], Awaitable[T]], what: str = "store") -> T:
        async def run() -> T:
            store = open_store(self.store, schema=self.schema)
            try:
                return await action(store)
            finally:
                await store.close()

        try:
            return asyncio.run(run())
        except (StoreError, CommandError, wakeline.WakelineError) as error:
            raise CommandError(error) from None
        except BrokenPipeError:
            raise
        except Exception as error:
            raise CommandError(f"cannot use the {what}: {type(error).__name__}: {error}") from None


def relay(
    database: Annotated[str, option("OUTBOX", "The URL of the database that has the outbox.")],
    /,
    *,
    url: Url = None,
    schema: Schema = DEFAULT_SCHEMA,
    auto_migrate: Annotated[bool, option("AUTO_MIGRATE", "Create or upgrade the outbox.")] = False,
    topics: Annotated[
        tuple[str, ...], comma_list("TOPICS", "Make jobs of these topics. Default: wakeline.jobs.")
    ] = (JOBS_TOPIC,),
    lease: Annotated[
        float, duration("RELAY_LEASE", "How long rows stay with a silent relay.", positive=True)
    ] = 10,
    poll_interval: Annotated[
        float, duration("RELAY_POLL_INTERVAL", "The longest gap between looks.", positive=True)
    ] = 0.1,
    keep_published: Annotated[
        float, duration("KEEP_PUBLISHED", "How long published rows are kept.")
    ] = 3_600,
    metrics_listen: Annotated[
        str | None, option("METRICS_LISTEN", "Serve Prometheus metrics on this HOST:PORT.")
    ] = None,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Turn the rows of another database's outbox into jobs, until SIGTERM or Ctrl-C."""
    log_to_stderr(log_level, log_format)
    app = wakeline.App(url)
    addresses = ", ".join(app.connection.addresses)

    async def run(table: SqlOutbox) -> None:
        routes = dict.fromkeys(topics, WakelinePublisher(app))
        moving = Relay(table, routes, lease=lease, poll=poll_interval, retention=keep_published)

        async def announced() -> None:
            async with AsyncExitStack() as stack:
                if metrics_listen:
                    metrics = RelayMetrics(table, moving)
                    await stack.enter_async_context(serving(metrics_listen, metrics))
                stack.callback(asyncio.create_task(report_unrelayed(table, topics)).cancel)
                log.info("relaying to %s", addresses)  # By now a signal stops it in good order.
                await moving.run()

        await until_stopped(announced())

    Table(store=database, schema=schema).use(run, migrate=auto_migrate)


@outbox.command
def status(*, table: Table, limit: Limit = 50, json: Json = False) -> None:
    """Count the pending rows by type, and list those that were set aside, with their reasons."""

    async def show(rows: SqlOutbox) -> None:
        say(f"{await rows.pending_count():,} pending, {await rows.set_aside_count():,} set aside")
        for (topic, type), count in (await rows.pending_by_type()).items():
            say(escape_controls(f"{count:,} pending in {topic}: {type}"))
        for row in await rows.unpublished(limit or 2**31, set_aside=True):
            each = row.envelope
            shown = {"id": each.id, "topic": each.topic, "type": each.type, "reason": row.reason}
            print(json_.dumps(shown) if json else escape_controls("  ".join(shown.values())))

    table.use(show)


@outbox.command
def retry(id: str, /, *, table: Table) -> None:
    """Make a row that was set aside pending again."""
    if not table.use(lambda rows: rows.retry(id)):
        raise CommandError(f"no row {id!r} is set aside; see `wakeline outbox status`")
    say("The row is pending again.")


@outbox.command
def clean(
    *,
    table: Table,
    older_than: Annotated[float, duration("OLDER_THAN", "Only rows written this long ago.")],
    pending: Annotated[bool, Parameter(help="Delete pending rows too, which loses them.")] = False,
) -> None:
    """Delete old rows that were set aside."""
    deleted = table.use(lambda rows: rows.clean_stale(older_than, only_set_aside=not pending))
    say(f"Deleted {counted(deleted, 'row')}.")
