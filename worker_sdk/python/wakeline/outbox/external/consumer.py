"""The base of the consumers of other servers: subscribing, and what is not yet acknowledged."""

from abc import abstractmethod
from typing import Generic, TypeVar

from wakeline.outbox.external.errors import unavailable
from wakeline.outbox.protocols import Consumer
from wakeline.records.envelope import Envelope

Receipt = TypeVar("Receipt")
"""What the server needs to be given to acknowledge a message."""


class ExternalConsumer(Consumer, Generic[Receipt]):
    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._subscribed = False
        # By identity, since a repeated envelope has the same id and another receipt.
        self._delivered: dict[int, tuple[Envelope, Receipt]] = {}

    async def initialise(self) -> None:
        if self._subscribed:
            return
        try:
            await self._subscribe()
        except Exception as error:
            await self._disconnect()
            raise unavailable(self._endpoint, error) from None
        self._subscribed = True

    async def acknowledge(self, envelope: Envelope) -> None:
        if delivery := self._delivered.pop(id(envelope), None):
            await self._acknowledge(*delivery)

    async def close(self) -> None:
        await self._unsubscribe()

    def _deliver(self, envelope: Envelope, receipt: Receipt) -> Envelope:
        self._delivered[id(envelope)] = (envelope, receipt)
        return envelope

    async def _unsubscribe(self) -> None:
        self._subscribed = False
        self._delivered.clear()
        await self._disconnect()

    @abstractmethod
    async def _subscribe(self) -> None: ...

    @abstractmethod
    async def _acknowledge(self, envelope: Envelope, receipt: Receipt) -> None: ...

    @abstractmethod
    async def _disconnect(self) -> None: ...
