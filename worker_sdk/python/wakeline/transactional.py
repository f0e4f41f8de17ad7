"""Enqueues into the outbox, in the caller's own transaction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from wakeline.client.enqueueing.enqueue import Call, not_a_call
from wakeline.client.enqueueing.options import check_transaction
from wakeline.client.jobs.handle import Client, ExpectedHandle, Handle
from wakeline.errors import TransactionError
from wakeline.transport.procedures import Procedure, either

if TYPE_CHECKING:
    from wakeline.outbox import Envelope, Outbox

T = TypeVar("T")


class OutboxWriter(Protocol):
    """The part of an outbox that an application's transaction uses."""

    def write(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]: ...

    async def awrite(self, transaction: object, envelopes: Sequence[Envelope]) -> list[str]: ...


class HasOutbox(Client, Protocol):
    @property
    def outbox(self) -> Outbox: ...

    def writer_for(self, outbox: Outbox) -> OutboxWriter: ...


def enqueue_in(
    app: HasOutbox, transaction: object, calls: Iterable[Call[T]]
) -> Procedure[list[Handle[T]]]:
    from wakeline.outbox.jobs.envelopes import to_envelope

    listed, outbox = list(calls), app.writer_for(app.outbox)
    check_transaction(transaction)
    for call in listed:
        if not isinstance(call, Call):
            raise not_a_call(call)
        if (own := call.template.transaction) is not None and own is not transaction:
            raise TransactionError("a call has another transaction than enqueue_many; keep one")
    envelopes = [to_envelope(call) for call in listed]
    ids = yield from either(
        lambda: outbox.write(transaction, envelopes), lambda: outbox.awrite(transaction, envelopes)
    )
    return [
        ExpectedHandle(app, call.template.fields.get("id", id), call.decode_output)
        for call, id in zip(listed, ids, strict=True)
    ]
