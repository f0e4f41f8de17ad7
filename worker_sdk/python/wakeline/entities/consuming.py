"""Feeds handlers from a consumer. A retry happens in place, which keeps the order."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import msgspec

from wakeline.cancelling import cancellable
from wakeline.declarations import propagation
from wakeline.entities.entity_type import PROPAGATED, EntityType
from wakeline.entities.jobs import job_name
from wakeline.errors import Abort, Snooze
from wakeline.escaping import escape_surrogates_in_traceback
from wakeline.outbox import Consumer, Envelope
from wakeline.records.jobs import Retry
from wakeline.transport.backoff import Backoff
from wakeline.v1.types_pb2 import Origin
from wakeline.v1.worker_pb2 import Lease
from wakeline.worker.context import Stopped, StopReason, running_delivery
from wakeline.worker.failures import decisive
from wakeline.worker.running.delivery import Delivery
from wakeline.worker.running.handlers import Handler, Invocation
from wakeline.worker.running.threads import ThreadPool

log = logging.getLogger("wakeline.entities")
log.addFilter(escape_surrogates_in_traceback)

# By entity, the call that is still running after its timeout.
Overruns = dict[str, asyncio.Task[Any]]


async def consume(
    types: Mapping[str, EntityType[Any]],
    consumer: Consumer,
    on_failure: Callable[[Envelope, Exception], Any] | None,
) -> None:
    await consumer.initialise()
    skipped: set[str] = set()
    overruns: Overruns = {}
    with closing(ThreadPool()) as pool:
        async for envelope in consumer:
            name = envelope.type.rpartition(".")[0]
            if (entity_type := types.get(name)) and entity_type.function:
                try:
                    await _deliver(entity_type, envelope, pool, overruns)
                except Exception as error:
                    if on_failure is None:
                        raise
                    if inspect.isawaitable(noted := on_failure(envelope, error)):
                        await noted
            elif name not in skipped:
                skipped.add(name)
                log.warning("skipping envelopes such as %r, which have no handler", envelope.type)
            await consumer.acknowledge(envelope)


class _ChangeDelivery(Delivery):
    overran = False

    @property
    def stop_reason(self) -> StopReason | None:
        return StopReason.TIMEOUT if self.overran else None


class _ChangeCall(Invocation):
    awaiting: asyncio.Task[Any] | None = None
    stopped = False

    def __init__(self, entity_type: EntityType[Any], envelope: Envelope, attempt: int) -> None:
        self.args = (entity_type.read(envelope),)
        name, queue = job_name(entity_type.name), entity_type.queue
        headers = msgspec.json.decode(envelope.headers.get(PROPAGATED, "{}"), type=dict[str, str])
        self.key = envelope.key
        self.delivery = _ChangeDelivery(lambda: self._lease)
        self.propagated = entity_type.app.propagated
        self._lease = Lease(
            job_id=envelope.id,
            name=name,
            queue=queue,
            key=envelope.key,
            attempt=attempt,
            is_last_attempt=attempt == (entity_type.retry or Retry()).attempts,
            enqueued_at=envelope.time.timestamp(),
            origin=Origin(headers=headers),
        )

    async def run(self, handler: Handler, pool: ThreadPool) -> BaseException | None:
        running_delivery.set(self.delivery)
        propagation.restore(self.propagated, self._lease.origin.headers)
        return await handler.invoke(pool, self)

    def note_task(self, task: asyncio.Task[Any]) -> None:
        self.awaiting = task
        if self.stopped:
            task.cancel()

    def conclude(self, value: object, error: BaseException | None) -> BaseException | None:
        reason = self.delivery.stop_reason
        return Stopped(reason) if reason else super().conclude(value, error)


def _as_failure(error: BaseException) -> Exception:
    """A handler's SystemExit or CancelledError fails its change, and does not end the consumer."""
    if isinstance(error := decisive(error), Exception):
        return error
    failure = RuntimeError(f"the handler raised {type(error).__name__}")
    failure.__cause__ = error
    return failure


async def _attempt(
    call: _ChangeCall, handler: Handler, pool: ThreadPool, timeout: float | None, overruns: Overruns
) -> None:
    overran = f"the handler is still running after its timeout of {timeout or 0:g} s"
    # It could write older state over newer. A thread cannot be ended, so it is waited for.
    if (earlier := overruns.get(call.key)) and (await asyncio.wait([earlier], timeout=timeout))[1]:
        raise TimeoutError(overran)
    # In a task of its own, so that the context variables it sets end with it.
    context = propagation.context_without(call.propagated)
    task = asyncio.create_task(call.run(handler, pool), context=context)
    try:
        if (await asyncio.wait([task], timeout=timeout))[1]:
            call.delivery.overran = True
            overruns[call.key] = task
            task.add_done_callback(lambda _: overruns.pop(call.key, None))
            raise TimeoutError(overran)
    except asyncio.CancelledError:
        if handler.is_async:
            task.cancel()
            await asyncio.wait([task])
        raise
    finally:
        call.stopped = True
        if running := task if handler.is_async else call.awaiting:
            running.cancel()
    if (error := task.result()) is not None:
        raise _as_failure(error)


async def _deliver(
    entity_type: EntityType[Any], envelope: Envelope, pool: ThreadPool, overruns: Overruns
) -> None:
    assert entity_type.function
    handler = Handler(entity_type.function, entity_type.app.registry.scopes)
    retry = entity_type.retry or Retry()
    timeout = entity_type.app.registry.jobs[job_name(entity_type.name)].timeout
    failures, backoff = 0, Backoff(retry.backoff, retry.max_backoff, jitter=False)
    while True:
        call = _ChangeCall(entity_type, envelope, failures + 1)
        try:
            with cancellable():
                await _attempt(call, handler, pool, timeout, overruns)
            return
        except Snooze as snooze:
            await asyncio.sleep(snooze.seconds)
        except Exception as error:
            failures += 1
            if failures == retry.attempts or isinstance(error, Abort):
                raise
            log.warning("change %r failed, and is retried", envelope.id, exc_info=True)
            await asyncio.sleep(backoff.next_delay())
