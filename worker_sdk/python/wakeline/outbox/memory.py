"""An outbox, a publisher and a consumer that live in one process, for tests."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from wakeline.client.enqueueing.ids import new_ids
from wakeline.errors import TransactionError
from wakeline.outbox.protocols import Consumer, Outbox, Publisher, Row
from wakeline.records.envelope import Envelope


@dataclass
class MemoryTransaction:
    written: list[Envelope] = field(default_factory=list)
    open: bool = True
    committed: bool = False


@dataclass
class _Entry:
    row: Row
    changed_at: float
    owner: str = ""
    leased_until: float = 0


class MemoryOutbox(Outbox):
    """Write to it inside `with outbox.transaction() as transaction`."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    @contextmanager
    def transaction(self) -> Iterator[MemoryTransaction]:
        """Commits at the end of the block, unless it raises."""
        transaction = MemoryTransaction()
        try:
            yield transaction
        finally:
            transaction.open = False
        transaction.committed = True
        for envelope in transaction.written:
            self._entries.setdefault(envelope.id, _Entry(Row(envelope, "pending"), time.time()))

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        if not (isinstance(transaction, MemoryTransaction) and transaction.open):
            kind = type(transaction).__name__
            raise TransactionError(f"transaction is a {kind}; give an open outbox.transaction()")
        named = [replace(e, id=e.id or id) for e, id in zip(envelopes, new_ids(), strict=False)]
        transaction.written += named
        return [envelope.id for envelope in named]

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]:
        return self.write(transaction, envelopes)

    async def unpublished(self, limit: int, *, set_aside: bool = False) -> list[Row]:
        return [entry.row for entry in self._in("set_aside" if set_aside else "pending")[:limit]]

    async def get(self, id: str) -> Row | None:
        return self._entries[id].row if id in self._entries else None

    async def claim(
        self, owner: str, topics: Collection[str] | None, limit: int, lease: float
    ) -> list[Envelope]:
        now, pending = time.time(), self._in("pending")
        leased = [entry.row.envelope for entry in pending if entry.leased_until > now]
        held = {(envelope.topic, envelope.key) for envelope in leased if envelope.key}
        claimed: list[Envelope] = []
        for entry in pending:
            envelope = entry.row.envelope
            free = entry.leased_until <= now and (envelope.topic, envelope.key) not in held
            if free and len(claimed) < limit and (topics is None or envelope.topic in topics):
                entry.owner, entry.leased_until = owner, now + lease
                claimed.append(envelope)
        return claimed

    async def renew(self, owner: str, ids: Sequence[str], lease: float) -> int:
        held = self._held(owner, ids)
        for entry in held:
            entry.leased_until = time.time() + lease
        return len(held)

    async def revert(self, owner: str, ids: Sequence[str]) -> None:
        for entry in self._held(owner, ids):
            entry.owner, entry.leased_until = "", 0

    async def mark_published(self, id: str) -> None:
        if (entry := self._entries.get(id)) and entry.row.state == "pending":
            self._entries[id] = _Entry(Row(entry.row.envelope, "published"), time.time())

    async def set_aside(self, id: str, reason: str) -> None:
        if (entry := self._entries.get(id)) and entry.row.state == "pending":
            self._entries[id] = _Entry(
                Row(entry.row.envelope, "set_aside", reason), entry.changed_at
            )

    async def clean_published(self, older_than: float) -> int:
        return self._delete(self._in("published"), older_than)

    async def clean_stale(self, older_than: float) -> int:
        return self._delete(self._in("pending") + self._in("set_aside"), older_than)

    async def pending_count(self) -> int:
        return len(self._in("pending"))

    def _in(self, state: str) -> list[_Entry]:
        return [entry for entry in self._entries.values() if entry.row.state == state]

    def _held(self, owner: str, ids: Sequence[str]) -> list[_Entry]:
        entries = (self._entries[id] for id in ids if id in self._entries)
        return [entry for entry in entries if entry.owner == owner]

    def _delete(self, entries: list[_Entry], older_than: float) -> int:
        old = [entry for entry in entries if entry.changed_at <= time.time() - older_than]
        for entry in old:
            del self._entries[entry.row.envelope.id]
        return len(old)


class MemoryPublisher(Publisher):
    """Keeps everything in `published`, where its consumers read it."""

    def __init__(self) -> None:
        self.published: list[Envelope] = []
        self._acknowledged: defaultdict[str, set[str]] = defaultdict(set)
        self._grew = asyncio.Condition()

    async def publish(self, envelopes: Sequence[Envelope]) -> Mapping[str, str]:
        async with self._grew:
            self.published += envelopes
            self._grew.notify_all()
        return {}

    def consumer(self, topic: str, group: str = "") -> "MemoryConsumer":
        """Reads whatever no consumer of the same group has acknowledged."""
        return MemoryConsumer(self, topic, self._acknowledged[group])


class MemoryConsumer(Consumer):
    def __init__(self, publisher: MemoryPublisher, topic: str, acknowledged: set[str]) -> None:
        self._publisher = publisher
        self._topic = topic
        self._acknowledged = acknowledged
        self._position = 0

    async def initialise(self) -> None:
        return

    async def __aiter__(self) -> AsyncIterator[Envelope]:
        published, grew = self._publisher.published, self._publisher._grew
        while True:
            async with grew:
                await grew.wait_for(lambda: self._position < len(published))
            envelope = published[self._position]
            self._position += 1
            if envelope.topic == self._topic and envelope.id not in self._acknowledged:
                yield envelope

    async def acknowledge(self, envelope: Envelope) -> None:
        self._acknowledged.add(envelope.id)
