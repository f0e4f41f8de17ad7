"""Following the feed of transitions, as a named observer or as a tail."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import cast

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import LostRange, Reason, Transition, TransitionFilter
from wakeline_broker.core import limits
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.operations import observers, redaction
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs
from wakeline_broker.shell.observing.consumer import Consumer, Send
from wakeline_broker.shell.observing.feed import Batch


@needs(Permission.OBSERVE)
async def observe(caller: Caller, asked: Subscription) -> Consumer:
    """An observer follows one queue or all. For a caller that has only one, "all" is that one."""
    filter, queues = _checked(asked.filter), caller.principal.queues
    if not filter.queue and queues and len(queues) == 1:
        filter = replace(filter, queue=min(queues))
    caller.principal.require_queue(filter.queue)
    limits.required_label("subscription.observer_id", asked.observer_id)
    consumer_id = caller.own_id("subscription.consumer_id", asked.consumer_id)
    if caller.limited:
        await observers.find(caller, asked.observer_id)
    return _RedactingConsumer(caller, replace(asked, filter=filter, consumer_id=consumer_id))


@needs(Permission.OBSERVE)
async def tail(
    caller: Caller, filter: TransitionFilter, after: int | None, from_start: bool
) -> AsyncGenerator[Batch, None]:
    """An empty batch at the starting position, and then the batches as they come."""
    if filter.queue:
        caller.principal.require_queue(filter.queue, "filter.queue")
    async with aclosing(caller.broker.feed.tail(_checked(filter), after, from_start)) as batches:
        async for batch in batches:
            found = batch.transitions
            if caller.limited:
                found = [each for each in found if caller.principal.reaches(each.queue)]
            yield batch._replace(transitions=await redaction.failures(caller, found))


class _RedactingConsumer(Consumer):
    def __init__(self, caller: Caller, subscription: Subscription) -> None:
        super().__init__(caller.runtime, caller.broker.feed, subscription)
        self._caller = caller

    async def run(self, send: Send) -> None:
        caller, reaches = self._caller, self._caller.principal.reaches

        async def send_redacted(
            active: bool, transitions: Sequence[Transition] = (), lost: LostRange | None = None
        ) -> None:
            if caller.limited:
                transitions = [t if reaches(t.queue) else _blank(t) for t in transitions]
            await send(active, await redaction.failures(caller, transitions), lost)

        await super().run(send_redacted)


def _blank(replayed: Transition) -> Transition:
    """It is from when the observer's filter was wider. Answers count, so it must keep its place."""
    return Transition(replayed.position, "", "", "", "", replayed.state, 0, 0.0, cast(Reason, ""))


def _checked(filter: TransitionFilter) -> TransitionFilter:
    limits.label("filter.name", filter.name)
    limits.labels("filter.aliases", filter.aliases, limits.DECLARATIONS)
    limits.label("filter.queue", filter.queue)
    return filter
