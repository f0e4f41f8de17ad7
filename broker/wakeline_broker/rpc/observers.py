"""ObserverService."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from wakeline.v1 import observer_pb2
from wakeline_broker.contract import LostRange, Transition
from wakeline_broker.core import limits
from wakeline_broker.core.cursors import Subscription
from wakeline_broker.core.refusal import violation
from wakeline_broker.core.retry import DELIVERY_RETRY
from wakeline_broker.rpc import messages
from wakeline_broker.rpc.routing import Context
from wakeline_broker.rpc.streams import Outlet, Streams
from wakeline_broker.shell.broker import Broker


class ObserverService:
    def __init__(self, broker: Broker, streams: Streams) -> None:
        self._broker = broker
        self._streams = streams

    async def Observe(
        self, requests: AsyncIterator[observer_pb2.ObserveRequest], context: Context
    ) -> None:
        lease_seconds = self._broker.runtime.lease_seconds
        filler: observer_pb2.ObserveResponse | None = None
        outlet: Outlet[observer_pb2.ObserveResponse] = Outlet(context, lambda: filler)

        async def subscription() -> observer_pb2.ObserveRequest | None:
            return await anext(requests, None)

        first = await self._streams.run(subscription())
        if first is None:
            return
        if not first.HasField("subscription"):
            message = "the first message of an Observe stream must have a subscription"
            raise violation("subscription", message)
        consumer = self._broker.consumer(_read_subscription(first.subscription))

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
            filler = observer_pb2.ObserveResponse(active=active, lease_seconds=lease_seconds)
            response = observer_pb2.ObserveResponse(
                transitions=map(messages.transition, transitions),
                active=active,
                lease_seconds=lease_seconds,
                lost=messages.lost(lost),
            )
            await outlet.send(response)

        await self._streams.run(consumer.run(send), beside=listen(), outlet=outlet)

    async def Tail(self, request: observer_pb2.TailRequest, context: Context) -> None:
        filter = messages.read_filter(request.filter)
        after = request.after if request.HasField("after") else None
        filler: observer_pb2.TailResponse | None = None
        outlet: Outlet[observer_pb2.TailResponse] = Outlet(context, lambda: filler)

        async def forward() -> None:
            nonlocal filler
            async with aclosing(self._broker.feed.tail(filter, after, request.from_start)) as tail:
                async for batch in tail:
                    if batch.transitions or batch.lost or filler is None:
                        filler = None  # Until this batch is out, no position is safe to give.
                        response = observer_pb2.TailResponse(
                            transitions=map(messages.transition, batch.transitions),
                            position=batch.position,
                            lost=messages.lost(batch.lost),
                        )
                        await outlet.send(response)
                    filler = observer_pb2.TailResponse(position=batch.position)

        await self._streams.run(forward(), outlet=outlet)


def _read_subscription(message: observer_pb2.Subscription) -> Subscription:
    return Subscription(
        limits.required_label("subscription.observer_id", message.observer_id),
        limits.required_label("subscription.consumer_id", message.consumer_id),
        messages.read_filter(message.filter),
        message.from_start,
        messages.read_retry(message.retry) if message.HasField("retry") else DELIVERY_RETRY,
        message.last_position,
    )
