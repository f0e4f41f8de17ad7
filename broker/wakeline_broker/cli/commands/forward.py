"""`wakeline forward`."""

import asyncio
import logging
import os
import re
from typing import Annotated, Literal

from cyclopts import Parameter

from wakeline import App
from wakeline.outbox import Publisher
from wakeline.outbox.destinations import publisher_for
from wakeline.outbox.external.urls import split_destination
from wakeline.outbox.forwarder import DEFAULT_SOURCE, DEFAULT_TOPIC, Forwarder
from wakeline_broker.cli.options import (
    LogFormat,
    LogLevel,
    NameFilter,
    Patience,
    QueueFilter,
    States,
    Url,
    option,
)
from wakeline_broker.cli.terminal import UsageError, log_to_stderr, until_stopped


def forward(
    observer: Annotated[str, Parameter(help="The id that keys the durable cursor.")],
    /,
    *,
    to: Annotated[
        str | None,
        Parameter(help="A kafka://, amqp:// or https:// URL. Default: WAKELINE_FORWARD_TO."),
    ] = None,
    topic: Annotated[str, option("FORWARD_TOPIC", "The topic or exchange.")] = DEFAULT_TOPIC,
    source: Annotated[str, option("FORWARD_SOURCE", "Each event's source.")] = DEFAULT_SOURCE,
    state: States = (),
    name: NameFilter = None,
    queue: QueueFilter = None,
    start: Annotated[
        Literal["now", "start"],
        option("FORWARD_FROM", "Where a new observer begins.", name="--from"),
    ] = "now",
    url: Url = None,
    patience: Patience = 5,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Forward transitions as CloudEvents until SIGTERM or Ctrl-C.

    A webhook's requests are signed with WAKELINE_WEBHOOK_SECRET.
    """
    log_to_stderr(log_level, log_format)
    # They repeat an outage at every try, and their debug lines may hold secrets.
    for library in ("aiokafka", "aio_pika", "aiormq", "httpcore"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # A topic that the destination refuses would dead-letter every transition.
    if not re.fullmatch(r"\w[\w.-]{0,126}", topic, re.ASCII):
        raise UsageError(f"--topic is {topic!r}; use up to 127 of A-Z a-z 0-9 . _ -")
    app, publisher = App(url, patience=patience), _publisher(to)
    forwarder = Forwarder(
        app,
        observer,
        publisher,
        topic=topic,
        source=source,
        states=state,
        name=name,
        queue=queue,
        from_start=start == "start",
    )
    # A forwarder waits for an absent broker for ever, but a command should say that it is absent.
    next(iter(app.admin.observers()), None)
    asyncio.run(_run(forwarder, publisher))


def _publisher(to: str | None) -> Publisher:
    if to and split_destination(to).password:
        raise UsageError("--to has a password, which `ps` shows; set WAKELINE_FORWARD_TO instead")
    if not (to := to or os.environ.get("WAKELINE_FORWARD_TO")):
        raise UsageError("there is no destination; give --to, or set WAKELINE_FORWARD_TO")
    secret = os.environ.get("WAKELINE_WEBHOOK_SECRET", "")
    if split_destination(to).scheme in ("http", "https") and not secret:
        raise UsageError(
            "a webhook needs WAKELINE_WEBHOOK_SECRET; "
            "make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return publisher_for(to, webhook_secret=secret)


async def _run(forwarder: Forwarder, publisher: Publisher) -> None:
    try:
        await until_stopped(forwarder.run())
    finally:
        await publisher.close()
