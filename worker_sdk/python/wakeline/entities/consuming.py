"""Feeds handlers from a consumer. A retry happens in place, which keeps the order."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from wakeline.cancelling import cancellable
from wakeline.entities.entity_type import EntityType
from wakeline.errors import Abort, Snooze
from wakeline.outbox import Consumer, Envelope
from wakeline.records.jobs import Retry
from wakeline.transport.backoff import Backoff
from wakeline.worker.running.handlers import Handler
from wakeline.worker.running.threads import ThreadPool

log = logging.getLogger("wakeline.entities")


async def consume(
    types: Mapping[str, EntityType[Any]],
    consumer: Consumer,
    on_failure: Callable[[Envelope, Exception], Any] | None,
) -> None:
    await consumer.initialise()
    skipped: set[str] = set()
    with closing(ThreadPool()) as pool:
        async for envelope in consumer:
            name = envelope.type.rpartition(".")[0]
            if (entity_type := types.get(name)) and entity_type.function:
                try:
                    await _deliver(entity_type, envelope, pool)
                except Exception as error:
                    if on_failure is None:
                        raise
                    if inspect.isawaitable(noted := on_failure(envelope, error)):
                        await noted
            elif name not in skipped:
                skipped.add(name)
                log.warning("skipping envelopes such as %r, which have no handler", envelope.type)
            await consumer.acknowledge(envelope)


async def _deliver(entity_type: EntityType[Any], envelope: Envelope, pool: ThreadPool) -> None:
    assert entity_type.function
    handler = Handler(entity_type.function, entity_type.app.registry.scopes)
    retry = entity_type.retry or Retry()
    failures, backoff = 0, Backoff(retry.backoff, retry.max_backoff, jitter=False)
    while True:
        # In a task of its own, so that the context variables it sets end with it.
        call = asyncio.create_task(handler.call(pool, entity_type.read(envelope)))
        try:
            with cancellable():
                _, error = await (call if handler.is_async else asyncio.shield(call))
                if error is not None:
                    raise error
            return
        except Snooze as snooze:
            await asyncio.sleep(snooze.seconds)
        except Exception as error:
            failures += 1
            if failures == retry.attempts or isinstance(error, Abort):
                raise
            log.warning("change %r failed, and is retried", envelope.id, exc_info=True)
            await asyncio.sleep(backoff.next_delay())
