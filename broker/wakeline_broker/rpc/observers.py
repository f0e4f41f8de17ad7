"""ObserverService."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from wakeline.v1 import observer_pb2 as pb
from wakeline_broker.contract import LostRange, Transition, TransitionFilter
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.core.refusal import violation
from wakeline_broker.core.retry import DELIVERY_RETRY
from wakeline_broker.operations import feed
from wakeline_broker.rpc import messages
from wakeline_broker.rpc.service import Service
from wakeline_broker.rpc.streams import Responses


class ObserverService(Service):
    async def Observe(self, requests: AsyncIterator[pb.ObserveRequest]) -> None:
        lease_seconds = self.caller.runtime.lease_seconds
        filler: pb.ObserveResponse | None = None
        responses: Responses[pb.ObserveResponse] = Responses(self.context, lambda: filler)
        if (first := await self.streams.first(requests)) is None:
            return
        if not first.HasField("subscription"):
            message = "the first message of an Observe stream must have a subscription"
            raise violation("subscription", message)
        consumer = await feed.observe(self.caller, _read_subscription(first.subscription))

        async def listen() -> None:
            async for request in requests:
                if request.HasField("subscription"):
                    message = "only the first message of an Observe stream may have a subscription"
                    raise violation("subscription", message)
                failed = request.HasField("failure")
                failure = messages.read_failure(request.failure) if failed else None
                consumer.hear(request.handled, failure)
            consumer.close()

        async def send(
            active: bool, transitions: Sequence[Transition] = (), lost: LostRange | None = None
        ) -> None:
            nonlocal filler
            filler = pb.ObserveResponse(active=active, lease_seconds=lease_seconds)
            response = pb.ObserveResponse(
                transitions=map(messages.transition, transitions),
                active=active,
                lease_seconds=lease_seconds,
                lost=messages.lost(lost),
                last_attempts=consumer.last_attempts(transitions),
            )
            await responses.send(response)

        await self.streams.run(consumer.run(send), beside=listen(), responses=responses)

    async def Tail(self, request: pb.TailRequest) -> None:
        filter = _read_filter(request.filter)
        after = request.after if request.HasField("after") else None
        filler: pb.TailResponse | None = None
        responses: Responses[pb.TailResponse] = Responses(self.context, lambda: filler)

        async def forward() -> None:
            nonlocal filler
            async with aclosing(feed.tail(self.caller, filter, after, request.from_start)) as tail:
                async for batch in tail:
                    if batch.transitions or batch.lost or filler is None:
                        filler = None  # Until this batch is out, no position is safe to give.
                        response = pb.TailResponse(
                            transitions=map(messages.transition, batch.transitions),
                            position=batch.position,
                            lost=messages.lost(batch.lost),
                        )
                        await responses.send(response)
                    filler = pb.TailResponse(position=batch.position)

        await self.streams.run(forward(), responses=responses)


def _read_subscription(message: pb.Subscription) -> Subscription:
    return Subscription(
        message.observer_id,
        message.consumer_id,
        _read_filter(message.filter),
        message.from_start,
        messages.read_retry(message.retry) if message.HasField("retry") else DELIVERY_RETRY,
        message.last_position,
    )


def _read_filter(message: pb.TransitionFilter) -> TransitionFilter:
    states = messages.read_states(message.states)
    return TransitionFilter(states, message.name, message.queue, tuple(message.aliases))
