"""Live output: fenced, in order, once however often it is sent, and gone with its job."""

import asyncio
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from wakeline_broker.contract import (
    Content,
    Emission,
    Emitted,
    Journals,
    Lease,
    LiveOutput,
    OutputCursor,
    OutputItem,
    OutputPage,
    Reason,
    State,
    Store,
)
from wakeline_stores.conformance import journal_moves as journals
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    AUDIT,
    LARGEST,
    NOW,
    requeue,
    retry,
    start,
    success,
    take,
)

STORED = Emitted.STORED


class _Store(Store, LiveOutput, Protocol): ...


@runtime_checkable
class JournalsAndLiveOutput(Journals, LiveOutput, Protocol): ...


class _JournalStore(_Store, journals.JournalStore, Protocol): ...


def emission(lease: Lease, sent: int, values: Iterable[str | bytes]) -> Emission:
    items = [Content(each.encode() if isinstance(each, str) else each) for each in values]
    return Emission(journals.fence(lease), sent, items)


async def emit(store: LiveOutput, *emissions: Emission) -> list[Emitted]:
    return await store.append_output(emissions, 10**6, 2**28, NOW)


async def _page(store: LiveOutput, seq: int, after: int = 0) -> OutputPage | None:
    [page] = await store.read_output([OutputCursor(seq, after)], 100_000, at_least_one=True)
    return page


async def items_of(store: LiveOutput, seq: int, after: int = 0) -> list[OutputItem]:
    items: list[OutputItem] = []
    while (page := await _page(store, seq, after + len(items))) and page.items:
        size = sum(len(each.value.data) for each in page.items)
        assert len(page.items) == 1 or (len(page.items) <= 2000 and size <= 100_000)
        items += page.items
    assert page is not None
    assert not page.more
    assert [each.position for each in items] == [*range(after + 1, page.last + 1)]
    return items


async def _text(store: LiveOutput, seq: int, after: int = 0) -> str:
    """An item that is a restart follows a bar."""
    items = await items_of(store, seq, after)
    return "".join("|" * each.restarted + each.value.data.decode() for each in items)


class LiveOutputTests(Fixtures):
    async def test_items_come_back_whole_and_in_order_from_any_position(
        self, store: _Store, peer: _Store
    ) -> None:
        lease = await start(store)
        fence = emission(lease, 0, "").fence
        values = [Content(b"%d" % n) for n in range(4500)]
        values += [Content(b""), Content(LARGEST, "zoë/x", "gzip"), Content(b"\0\xff")]
        assert await emit(store, Emission(fence, 0, values)) == [STORED]
        for after in (0, 1, 999, 1000, 4501, 4503):
            items = await items_of(peer, lease.seq, after)
            assert [each.value for each in items] == values[after:]
            assert all(each.attempt == 1 and each.time == NOW for each in items)

    async def test_items_that_are_sent_again_add_nothing(self, store: _Store, peer: _Store) -> None:
        lease = await start(store)
        first, second = emission(lease, 0, "ab"), emission(lease, 2, "c")
        copies = [emit(each, first, second, first) for each in (store, peer) * 2]
        assert await asyncio.gather(*copies) == [[STORED] * 3] * 4
        assert await emit(store, emission(lease, 1, "bcd"), second) == [STORED] * 2
        assert await emit(store, emission(lease, 5, "f")) == [Emitted.GAP]
        assert await _text(store, lease.seq) == "abcd"

    async def test_only_the_lease_that_holds_the_job_emits(self, store: _Store) -> None:
        lease = await start(store)
        own = emission(lease, 0, "a")
        wrong = [
            own.fence._replace(seq=lease.seq + 1),
            own.fence._replace(attempt=2),
            own.fence._replace(worker_id="another"),
            own.fence._replace(stamp=lease.stamp + 1),
        ]
        stale = [Emission(fence, 0, [Content(b"x")]) for fence in wrong]
        assert await emit(store, *stale, own) == [*[Emitted.LOST] * 4, STORED]
        await store.succeed(success(lease), NOW)
        assert await emit(store, emission(lease, 1, "b")) == [Emitted.LOST]
        assert await _text(store, lease.seq) == "a"

    async def test_the_first_item_after_a_failed_attempt_that_emitted_is_a_restart(
        self, store: _Store
    ) -> None:
        lease = await start(store)
        for parts in ([], ["ab"], [], ["ab", "c"], ["a"]):
            sent = 0
            for part in parts:
                await emit(store, emission(lease, sent, part))
                sent += len(part)
            await retry(store, "a")
            [lease] = await take(store)
        assert await _text(store, lease.seq) == "ab|abc|a"
        assert await _text(store, lease.seq, 3) == "bc|a"

    async def test_an_emission_that_would_pass_a_limit_stores_nothing(self, store: _Store) -> None:
        lease = await start(store)
        await emit(store, emission(lease, 0, "a"))
        await retry(store, "a")
        [lease] = await take(store)
        full = emission(lease, 0, ["b", "cd"])
        tries = [emission(lease, 0, "bcd"), emission(lease, 0, ["bcde"]), full, full]
        refused = [Emitted.TOO_MANY_ITEMS, Emitted.TOO_MANY_BYTES]
        assert await store.append_output(tries, 3, 4, NOW) == [*refused, STORED, STORED]
        assert await _text(store, lease.seq) == "a|bcd"

    async def test_a_page_gives_the_end_only_after_the_last_item(self, store: _Store) -> None:
        ended, quiet = await start(store, "a"), await start(store, "b")
        await emit(store, emission(ended, 0, [LARGEST]), emission(ended, 1, "z"))
        await store.succeed(success(ended), NOW)
        cursors = [OutputCursor(ended.seq, after) for after in (0, 1, 2, 1)]
        cursors += [OutputCursor(quiet.seq, 0), OutputCursor(quiet.seq + 1, 0)]
        last = OutputPage([OutputItem(2, Content(b"z"), False, 1, NOW)], 2, False, State.SUCCEEDED)
        assert await store.read_output(cursors, 10, at_least_one=False) == [
            OutputPage([], 2, True, None),
            last,
            OutputPage([], 2, False, State.SUCCEEDED),
            last,
            OutputPage([], 0, False, None),
            None,
        ]

    async def test_live_output_goes_with_its_job(self, store: _Store) -> None:
        deleted, purged, kept = leases = [await start(store, label) for label in "abc"]
        await emit(store, *(emission(lease, 0, "xy") for lease in leases))
        await store.succeed_many([success(deleted), success(purged)], NOW)
        assert await store.delete([deleted.seq], AUDIT) == [True]
        assert await store.purge(State.SUCCEEDED, NOW + 1, 9) == 1
        assert False in [await store.trim_output() for _ in range(3)]
        assert [await _page(store, each.seq) for each in (deleted, purged)] == [None, None]
        assert await _text(store, kept.seq) == "xy"


class ResumedOutputTests(Fixtures):
    async def test_a_suspension_makes_no_restart_unless_the_job_starts_over(
        self, store: _JournalStore
    ) -> None:
        lease = await start(store)
        await journals.write(store, journals.record(lease, "do"))
        # Only the end of the attempt that emitted last counts.
        attempts = [("a", True), ("", False), ("b", False), ("", True), ("b", True), ("c", True)]
        for text, suspends in attempts:
            await emit(store, emission(lease, 0, text))
            await (journals.suspend(store, lease, 1) if suspends else retry(store, "a"))
            [lease] = await journals.resume(store)
        await journals.write(store, journals.failed(lease, "fail"))
        await journals.write(store, journals.record(lease, "undo", after_failure=2))
        await journals.report(store, lease, Reason.ABORTED, failed_entry=2)
        await requeue(store, "a")
        [lease] = await take(store)
        await emit(store, emission(lease, 0, "a"))
        assert await _text(store, lease.seq) == "ab|bc|a"
