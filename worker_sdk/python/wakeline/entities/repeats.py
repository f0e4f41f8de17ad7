"""After a fault a relay sends a run of changes again, which would take a handler back in time."""

from collections import OrderedDict
from collections.abc import AsyncIterator

from wakeline.outbox import Consumer, Envelope

# A hundred of a relay's batches.
_REMEMBERED = 100_000


class WithoutRepeats(Consumer):
    """Acknowledges, without yielding it, an envelope that it has acknowledged before."""

    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._handled: OrderedDict[str, None] = OrderedDict()

    async def initialise(self) -> None:
        await self._consumer.initialise()

    async def __aiter__(self) -> AsyncIterator[Envelope]:
        async for envelope in self._consumer:
            if envelope.id and envelope.id in self._handled:
                await self._consumer.acknowledge(envelope)
            else:
                yield envelope

    async def acknowledge(self, envelope: Envelope) -> None:
        self._handled[envelope.id] = None
        if len(self._handled) > _REMEMBERED:
            self._handled.popitem(last=False)
        await self._consumer.acknowledge(envelope)
