"""FeedStore: positions, pages, filters and trimming."""

from wakeline_broker.contract import FeedPage, State, Store, TransitionFilter
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    EVERYTHING,
    NOW,
    complete,
    id_of,
    labels_of,
    new,
    positions,
    read_on,
    success,
    take,
    wanting,
)


async def _fill(store: Store, count: int) -> None:
    """Commits one transition a second, so that position n has the time NOW + n."""
    for n in range(1, count + 1):
        await store.enqueue([new(f"job-{n}")], NOW + n)


class FeedTests(Fixtures):
    async def test_a_limit_of_zero_reads_only_the_bounds(self, store: Store) -> None:
        assert await store.read_feed(0, EVERYTHING, 10) == FeedPage([], 0, 0, 0)
        await _fill(store, 3)
        assert await store.read_feed(1, EVERYTHING, 0) == FeedPage([], 1, 1, 3)
        assert await store.read_feed(3, EVERYTHING, 10) == FeedPage([], 3, 3, 3)

    async def test_positions_rise_from_one_without_gaps_and_never_change(
        self, store: Store
    ) -> None:
        await store.enqueue([new(f"job-{n}") for n in range(5)], NOW)
        early = await read_on(store)
        await store.enqueue([new("job-0")], NOW)
        leases = await take(store, wanting(5))
        await store.succeed(success(leases[0], attempt=2), NOW)
        await store.succeed_many([success(lease) for lease in leases], NOW)
        feed = await read_on(store)
        assert [each.position for each in feed] == list(range(1, 16))
        assert feed[:5] == early
        for after in range(16):
            assert await read_on(store, after, limit=2) == feed[after:]

    async def test_a_page_covers_about_its_limit(self, store: Store) -> None:
        await _fill(store, 12)
        page = await store.read_feed(2, EVERYTHING, 3)
        assert (page.after, page.head) == (2, 12)
        assert 2 < page.last <= 8
        assert [each.position for each in page.transitions] == list(range(3, page.last + 1))

    async def test_a_filter_selects_transitions_and_keeps_their_positions(
        self, store: Store
    ) -> None:
        await complete(store)
        await store.enqueue([new("b", name="other"), new("c", queue="other"), new("d")], NOW)
        feed = await read_on(store)
        assert len(feed) == 6
        for filter in (
            TransitionFilter(frozenset({State.LEASED, State.SUCCEEDED})),
            TransitionFilter(name="other"),
            TransitionFilter(queue="other"),
            TransitionFilter(frozenset({State.SCHEDULED}), "job", "main"),
            TransitionFilter(name="absent"),
        ):
            assert await read_on(store, 0, filter, 1) == [t for t in feed if filter.matches(t)]

    async def test_trimming_stops_at_its_time_its_position_and_about_its_limit(
        self, store: Store
    ) -> None:
        await _fill(store, 12)
        await read_on(store)  # A store may give positions only when it is read.
        assert await store.trim_feed(NOW + 3, 12, 100) == 2
        assert await store.trim_feed(NOW + 99, 4, 100) == 2
        dropped = await store.trim_feed(NOW + 99, 12, 2)
        assert 1 <= dropped <= 4
        assert await positions(store) == list(range(5 + dropped, 13))

    async def test_trimming_leaves_no_hole_when_times_are_out_of_order(self, store: Store) -> None:
        for label, now in {"a": NOW, "b": NOW + 9, "c": NOW}.items():
            await store.enqueue([new(label)], now)
        await read_on(store)
        assert await store.trim_feed(NOW + 1, 3, 100) == 1
        assert labels_of(await read_on(store)) == ["b", "c"]

    async def test_a_page_says_what_was_trimmed_and_positions_go_on(self, store: Store) -> None:
        await _fill(store, 4)
        feed = await read_on(store)
        await store.trim_feed(NOW + 99, 2, 100)
        assert await store.read_feed(1, EVERYTHING, 10) == FeedPage(feed[2:], 2, 4, 4)
        assert await store.read_feed(0, EVERYTHING, 0) == FeedPage([], 2, 2, 4)
        await store.trim_feed(NOW + 99, 2**63 - 1, 100)
        assert await store.read_feed(0, EVERYTHING, 10) == FeedPage([], 4, 4, 4)
        await store.enqueue([new("next")], NOW)
        assert await positions(store) == [5]
        assert len(await store.timeline(id_of("job-1"), 10)) == 1
