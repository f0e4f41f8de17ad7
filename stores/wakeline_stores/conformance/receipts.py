"""Receipts: of the copies of one request, only one that has seen all its receipts may write."""

import asyncio
from typing import Protocol

import pytest
from msgspec.structs import astuple

from wakeline_broker.contract import (
    Overtaken,
    Receipt,
    Receipts,
    RequestCopy,
    SentAudit,
    State,
    Store,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import AUDIT, NOW, audited, cancelled, get, id_of, new


class _Store(Store, Receipts, Protocol): ...


def _audit(sending: RequestCopy) -> SentAudit:
    return SentAudit(*astuple(AUDIT), sending=sending)


async def _cancel(store: Store, labels: str, sending: RequestCopy) -> list[bool]:
    changes = [cancelled(await get(store, label)) for label in labels]
    return await store.apply(changes, NOW, _audit(sending))


class ReceiptTests(Fixtures):
    async def test_each_commit_of_a_request_leaves_a_receipt(self, store: _Store) -> None:
        await store.enqueue([*map(new, "ab")], NOW)
        first = RequestCopy("request", "first", 0)
        assert await _cancel(store, "aba", first) == [True, True, False]
        assert await store.delete([(await get(store, "b")).seq], _audit(first)) == [True]
        assert await store.receipts("request") == [
            Receipt(AUDIT.action, AUDIT.target, 2, (id_of("a"), id_of("b"))),
            Receipt(AUDIT.action, AUDIT.target, 1, (id_of("b"),)),
        ]
        await store.save_answer(first, b"\0\xff", NOW)
        assert (await store.receipts("request"))[2:] == [Receipt(answer=b"\0\xff")]
        assert await store.receipts("other") == []

    async def test_a_copy_that_is_overtaken_writes_nothing(self, store: _Store) -> None:
        await store.enqueue([*map(new, "abc")], NOW)
        first = RequestCopy("request", "first", 0)
        await _cancel(store, "a", first)
        await _cancel(store, "b", RequestCopy("request", "second", 1))
        for late in (first, RequestCopy("request", "third", 1)):
            with pytest.raises(Overtaken):
                await _cancel(store, "c", late)
            with pytest.raises(Overtaken):
                await store.save_answer(late, b"", NOW)
        assert (await get(store, "c")).state is State.SCHEDULED
        assert await audited(store) == [1, 1]

    async def test_one_of_several_racing_copies_answers(self, store: _Store, peer: _Store) -> None:
        saves = [
            each.save_answer(RequestCopy("request", f"{n}", 0), b"", NOW)
            for n, each in enumerate([store, peer] * 3)
        ]
        ends = await asyncio.gather(*saves, return_exceptions=True)
        assert [type(end) for end in ends if end] == [Overtaken] * 5

    async def test_the_receipts_of_a_request_are_trimmed_together(self, store: _Store) -> None:
        await store.enqueue([new("a")], NOW)
        await _cancel(store, "a", old := RequestCopy("old", "first", 0))
        for sending in (old, RequestCopy("new", "first", 0)):
            await store.save_answer(sending, b"", AUDIT.time + 9)
        assert [await store.trim_receipts(AUDIT.time + 1, 9) for _ in range(2)] == [2, 0]
        assert [len(await store.receipts(each)) for each in ("old", "new")] == [0, 1]
