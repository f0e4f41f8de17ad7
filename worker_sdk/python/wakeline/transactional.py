"""Enqueues into the outbox, in the caller's own transaction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from wakeline import stand_in
from wakeline.client.enqueueing.enqueue import Call
from wakeline.client.enqueueing.options import check_transaction
from wakeline.client.jobs.handle import Client, ExpectedHandle, Handle
from wakeline.errors import TransactionError

if TYPE_CHECKING:
    from wakeline.outbox import Envelope, Outbox

T = TypeVar("T")


class HasOutbox(Client, Protocol):
    @property
    def outbox(self) -> Outbox: ...


def enqueue_in(app: HasOutbox, transaction: object, calls: Iterable[Call[T]]) -> list[Handle[T]]:
    listed, outbox = list(calls), stand_in.current or app.outbox
    return _handles(app, listed, outbox.write(transaction, _envelopes(transaction, listed)))


async def aenqueue_in(
    app: HasOutbox, transaction: object, calls: Iterable[Call[T]]
) -> list[Handle[T]]:
    listed, outbox = list(calls), stand_in.current or app.outbox
    ids = await outbox.awrite(transaction, _envelopes(transaction, listed))
    return _handles(app, listed, ids)


def _envelopes(transaction: object, calls: Sequence[Call[T]]) -> list[Envelope]:
    from wakeline.outbox.jobs import to_envelope

    check_transaction(transaction)
    for call in calls:
        if not isinstance(call, Call):
            raise TypeError(f"expected a Call, got {type(call).__name__}; write job.call(...)")
        if (own := call.template.transaction) is not None and own is not transaction:
            raise TransactionError("a call has another transaction than enqueue_many; keep one")
    return [to_envelope(call) for call in calls]


def _handles(app: HasOutbox, calls: Sequence[Call[T]], ids: Sequence[str]) -> list[Handle[T]]:
    return [
        ExpectedHandle(app, call.template.fields.get("id", id), call.decode_output)
        for call, id in zip(calls, ids, strict=True)
    ]
