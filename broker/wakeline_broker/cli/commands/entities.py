"""`wakeline entities`."""

import asyncio
from functools import partial
from typing import Annotated, cast

from cyclopts import App, Parameter

from wakeline.entities import Entities
from wakeline.entities.running import run_consumers, run_publishers
from wakeline.outbox import Consumer
from wakeline.worker.loading import load_attribute
from wakeline_broker.cli.options import AppLogFormat, AppLogLevel, option
from wakeline_broker.cli.terminal import CommandError, log_to_stderr, until_stopped

entities = App(name="entities", help="Run an app's entity publishers and consumers.")

Target = Annotated[str, Parameter(help="The Entities, as MODULE:ATTRIBUTE, such as shop:entities.")]


@entities.command
def publish(
    target: Target,
    /,
    *,
    outbox: Annotated[
        str | None, option("OUTBOX", "The database's URL, if the app's outbox has none.")
    ] = None,
    log_level: AppLogLevel = None,
    log_format: AppLogFormat = None,
) -> None:
    """Relay changes to their types' publishers, until SIGTERM or Ctrl-C."""
    log_to_stderr(log_level, log_format)
    asyncio.run(until_stopped(run_publishers(_load(target), outbox)))


@entities.command
def consume(
    target: Target,
    consumers: Annotated[
        list[str],
        Parameter(
            help="Consumers, or functions that make them, each as MODULE:ATTRIBUTE.",
            json_list=False,
        ),
    ],
    /,
    *,
    log_level: AppLogLevel = None,
    log_format: AppLogFormat = None,
) -> None:
    """Feed the handlers from consumers, until SIGTERM or Ctrl-C."""
    log_to_stderr(log_level, log_format)
    loaded = _load(target)
    makers = [partial(_consumer, each, load_attribute(each, Consumer)) for each in consumers]
    asyncio.run(until_stopped(run_consumers(loaded, makers)))


def _load(target: str) -> Entities:
    if not isinstance(found := load_attribute(target, Entities), Entities):
        raise CommandError(f"{target} is a {type(found).__name__}; name an Entities")
    return found


def _consumer(target: str, found: object) -> Consumer:
    if not hasattr(consumer := found() if callable(found) else found, "acknowledge"):
        raise CommandError(f"{target} gives a {type(consumer).__name__}; name a consumer")
    return cast(Consumer, consumer)
