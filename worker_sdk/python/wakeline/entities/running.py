"""Runs entity types' publishers or consumers as a whole process's work."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack
from typing import Any

from wakeline.entities.jobs import job_name
from wakeline.entities.registry import Entities
from wakeline.errors import WakelineError
from wakeline.outbox import Consumer, Outbox, Publisher, Relay, SqlOutbox
from wakeline.worker import logs
from wakeline.worker.running.handlers import enter
from wakeline.worker.running.limited_lifespans import LimitedLifespans


async def run_publishers(entities: Entities, url: str | None) -> None:
    """A relay for each outbox. `url` is the database of those that were made without one."""
    routes: dict[Outbox, dict[str, Publisher]] = {}
    by_schema: dict[str, Outbox] = {}
    for each in entities.types.values():
        if not each.publisher:
            continue
        outbox = each.outbox
        if isinstance(outbox, SqlOutbox) and not outbox.has_database:
            if not url:
                raise WakelineError(f"the outbox of {each.name!r} has no URL; give --outbox")
            if outbox.schema not in by_schema:
                by_schema[outbox.schema] = SqlOutbox(url, schema=outbox.schema)
            outbox = by_schema[outbox.schema]
        routes.setdefault(outbox, {}).update(entities.routes(each.outbox))
    if not routes:
        raise WakelineError(
            "no entity type has a publisher; a broker or `wakeline relay` makes jobs"
        )
    publishers = {id(each): each for route in routes.values() for each in route.values()}
    async with AsyncExitStack() as stack:
        for opened in (*routes, *publishers.values()):
            if close := getattr(opened, "close", None):
                stack.push_async_callback(close)
        await _run_all(Relay(outbox, route).run() for outbox, route in routes.items())


async def run_consumers(entities: Entities, makers: Sequence[Callable[[], Consumer]]) -> None:
    """Inside the app's lifespans, where the consumers are made too."""
    handled = [each for each in entities.types.values() if each.function]
    if not handled:
        raise WakelineError("no entity type has a handler; import the module that declares them")
    registry = handled[0].app.registry
    async with AsyncExitStack() as stack:
        with logs.set_up_by_app():
            await enter(stack, registry.lifespans)
            limited = LimitedLifespans(registry, stack)
            needed = (
                f for each in handled for f in limited.needed_by(job_name(each.name), each.queue)
            )
            await enter(stack, dict.fromkeys(needed))
        consumers = []
        for make in makers:
            consumers.append(consumer := make())
            stack.push_async_callback(consumer.close)
        await _run_all(map(entities.consume, consumers))


async def _run_all(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure stops the rest, and is raised."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for each in work:
                tasks.create_task(each)
    except ExceptionGroup as failed:
        first = failed.exceptions[0]
        raise first from first.__cause__
