"""An observer that hands transitions to a publisher, a batch at a time.

It speaks the Observe stream itself. A worker's observer reports each failed delivery, which the
broker dead-letters in the end. This one reports nothing during an outage: it keeps the batch, and
goes on renewing the cursor's lease.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, Protocol

import grpc

from wakeline.cancelling import cancellable
from wakeline.client.jobs.handle import Client
from wakeline.limits import check_label
from wakeline.outbox.cloudevents import to_envelope
from wakeline.outbox.delivery import Outages, PublisherFault, publish, start
from wakeline.outbox.protocols import Publisher
from wakeline.records.envelope import Envelope
from wakeline.records.jobs import LostRange, Retry, State, Transition, transition_filter
from wakeline.transport.backoff import Backoff
from wakeline.transport.statuses import Reaction, from_rpc_error, reaction_to
from wakeline.transport.stream_timeouts import StreamTimeouts
from wakeline.v1 import observer_pb2 as pb
from wakeline.v1.observer_pb2_grpc import ObserverServiceStub
from wakeline.v1.types_pb2 import Failure

log = logging.getLogger("wakeline.forward")

DEFAULT_TOPIC = "wakeline.transitions"
DEFAULT_SOURCE = "/wakeline"

# The cursor moves after this many, so a forwarder that is killed repeats no more.
_AT_ONCE = 100


class Addressed(Client, Protocol):
    """What a forwarder needs of an app."""

    @property
    def url(self) -> str: ...


class Forwarder:
    """Publishes each matching transition as a CloudEvent, at least once and in its job's order.

    `id` keys the cursor, and the filters are an observer's. Closing the publisher is the caller's
    job.
    """

    def __init__(
        self,
        app: Addressed,
        id: str,
        publisher: Publisher,
        *,
        topic: str = DEFAULT_TOPIC,
        source: str = DEFAULT_SOURCE,
        states: Iterable[State] = (),
        name: str | None = None,
        queue: str | None = None,
        from_start: bool = False,
    ) -> None:
        self._app = app
        self._id = check_label("observer", id)
        self._publisher = publisher
        self._topic = check_label("topic", topic)
        self._source = check_label("source", source)
        self._subscription = pb.Subscription(
            observer_id=id,
            consumer_id=f"forwarder-{uuid.uuid4().hex[:12]}",
            filter=transition_filter(states, name, queue),
            from_start=from_start,
            retry=Retry(attempts=1).to_proto(),
        )
        self._lease = 1.0
        self._timeouts = StreamTimeouts()
        self._started = asyncio.Event()
        # By id, why the destination refused an envelope or None, until the broker is told. After
        # a refusal the broker sends the rest of the batch again, and the destination needs none.
        self._settled: dict[str, str | None] = {}
        # Set while the broker has this observer's stream open.
        self.subscribed = asyncio.Event()

    async def run(self) -> None:
        """Forwards until it is cancelled.

        Raises WakelineError if the broker refuses it, or if the destination is the wrong one.
        """
        try:
            # Side by side, so that the cursor keeps what happens while the destination is down.
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._start())
                tasks.create_task(self._follow())
        except ExceptionGroup as failed:
            raise failed.exceptions[0] from None

    async def _start(self) -> None:
        await start(self._publisher, [self._topic], self._outages())
        self._started.set()

    async def _follow(self) -> None:
        connection = self._app.connection
        address, backoff = connection.addresses[0], Backoff()
        logged = None
        while True:
            code, trouble = None, "the stream ended"
            try:
                async with connection.open_aio_channel(address) as channel:
                    with cancellable():
                        await self._observe(channel)
            except grpc.RpcError as error:
                if reaction_to(error) is Reaction.GIVE_UP:
                    raise from_rpc_error(error, connection.url) from None
                code, trouble = error.code(), str(from_rpc_error(error, address))
            if self.subscribed.is_set():
                log.warning("lost the broker at %s; reconnecting: %s", address, trouble)
                self.subscribed.clear()
                backoff.reset()
            elif code is not logged:
                log.warning("observer %s keeps trying to subscribe: %s", self._id, trouble)
            logged = code
            address = connection.address_after(address)
            await asyncio.sleep(backoff.next_delay())

    async def _observe(self, channel: grpc.aio.Channel) -> None:
        answers: asyncio.Queue[pb.ObserveRequest] = asyncio.Queue()
        delivery: asyncio.Task[None] | None = None
        stub: Any = ObserverServiceStub(channel)  # Its types describe only a blocking channel.
        call = stub.Observe(self._requests(answers))
        try:
            while (response := await self._timeouts.read(call)) is not grpc.aio.EOF:
                self._lease = response.lease_seconds
                if not self.subscribed.is_set():
                    log.info("observer %s is forwarding from %s", self._id, self._app.url)
                    self.subscribed.set()
                if response.HasField("lost"):
                    lost = LostRange.from_proto(response.lost)
                    log.error("observer %s missed %s", self._id, lost.description)
                if response.transitions:
                    self._subscription.last_position = response.transitions[-1].position
                    batch = [Transition.from_proto(t, self._app) for t in response.transitions]
                    envelopes = [to_envelope(t, self._topic, self._source) for t in batch]
                    delivery = asyncio.create_task(self._deliver(envelopes, answers))
        finally:
            # Another forwarder may hold the cursor by now.
            if delivery and delivery.cancel():
                await asyncio.wait([delivery])
            self._settled.clear()

    async def _requests(
        self, answers: asyncio.Queue[pb.ObserveRequest]
    ) -> AsyncIterator[pb.ObserveRequest]:
        yield pb.ObserveRequest(subscription=self._subscription)
        while True:
            try:
                async with asyncio.timeout(self._lease / 3):
                    request = await answers.get()
            except TimeoutError:
                request = pb.ObserveRequest()
            yield request

    async def _deliver(
        self, envelopes: Sequence[Envelope], answers: asyncio.Queue[pb.ObserveRequest]
    ) -> None:
        await self._started.wait()
        for first in range(0, len(envelopes), _AT_ONCE):
            part = envelopes[first : first + _AT_ONCE]
            await self._publish(part)
            for index, envelope in enumerate(part):
                if (reason := self._settled.pop(envelope.id, None)) is not None:
                    log.warning("a transition of job %s was refused: %s", envelope.key, reason)
                    failure = Failure(type="Refused", message=reason[:1000])
                    answers.put_nowait(pb.ObserveRequest(handled=index, failure=failure))
                    return
            answers.put_nowait(pb.ObserveRequest(handled=len(part)))

    async def _publish(self, envelopes: Sequence[Envelope]) -> None:
        outages = self._outages()
        while rest := [each for each in envelopes if each.id not in self._settled]:
            try:
                refused = await publish(self._publisher, rest)
            except PublisherFault as fault:
                self._settled |= {**dict.fromkeys(fault.confirmed), **fault.refused}
                await outages.wait_out(fault)
            except Exception as error:
                await outages.wait_out(error)
            else:
                self._settled |= {each.id: refused.get(each.id) for each in rest}
        outages.end()

    def _outages(self) -> Outages:
        return Outages(log, f"forwarding for {self._id}", meanwhile="it holds its cursor")
