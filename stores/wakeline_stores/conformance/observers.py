"""ObserverStore: cursors and dead deliveries."""

from typing import Any

from msgspec.structs import replace

from wakeline_broker.contract import (
    TERMINAL,
    DeadDelivery,
    Failure,
    LostRange,
    Observer,
    Reason,
    State,
    Store,
    Transition,
    TransitionFilter,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import AUDIT, EVERYTHING, FAILURE, NOW, audited, id_of

WATCH = Observer(id="watch", filter=EVERYTHING, position=0)


def _dead(position: int, failed_at: float = NOW) -> DeadDelivery:
    transition = Transition(
        position, id_of("a"), "job", "main", "k", State.SCHEDULED, 1, NOW, Reason.FAILED, FAILURE
    )
    return DeadDelivery(transition, Failure("OSError", "refused"), failed_at)


async def _set_aside(store: Store, observer_id: str, *positions: int) -> None:
    for revision, position in enumerate(positions):
        observer = replace(WATCH, id=observer_id, revision=revision)
        assert await store.save_observer(observer, dead=_dead(position))


class ObserverTests(Fixtures):
    async def test_an_observer_is_stored_with_its_fields(self, store: Store) -> None:
        other = replace(WATCH, id="other")
        assert await store.save_observer(WATCH)
        assert await store.save_observer(other)
        observer = Observer(
            id="watch",
            filter=TransitionFilter(TERMINAL, "job", "main"),
            position=2**40,
            revision=1,
            consumer_id="consumer",
            expires_at=NOW,
            failures=2,
            retry_at=NOW + 1,
            lost=LostRange(3, 9),
        )
        assert await store.save_observer(replace(observer, dead_deliveries=7))
        assert await store.observers("watch") == [observer]
        assert sorted(await store.observers(), key=lambda each: each.id) == [other, observer]
        assert await store.observers("absent") == []

    async def test_only_the_next_revision_is_saved(self, store: Store) -> None:
        assert not await store.save_observer(replace(WATCH, revision=1))
        await _set_aside(store, "watch", 1, 2)
        saved = await store.observers()
        for revision in (0, 1, 3):
            stale = replace(WATCH, revision=revision, position=9)
            assert not await store.save_observer(stale, dead=_dead(9), settled=1)
        assert await store.observers() == saved
        assert await store.dead_deliveries("watch", 0, 10) == [_dead(1), _dead(2)]

    async def test_dead_deliveries_are_paged_by_position_for_each_observer(
        self, store: Store
    ) -> None:
        await _set_aside(store, "watch", 30, 4, 100, 7)
        await _set_aside(store, "other", 5)
        assert await store.dead_deliveries("watch", 4, 2) == [_dead(7), _dead(30)]
        assert await store.dead_deliveries("absent", 0, 10) == []
        assert {o.id: o.dead_deliveries for o in await store.observers()} == {
            "watch": 4,
            "other": 1,
        }

    async def test_a_dead_delivery_is_replaced_or_settled_with_the_cursor(
        self, store: Store
    ) -> None:
        await _set_aside(store, "watch", 1, 2)
        await store.replay("watch", 1, AUDIT)
        again = _dead(1, NOW + 5)
        assert await store.save_observer(replace(WATCH, revision=2), dead=again, settled=2)
        assert await store.save_observer(replace(WATCH, revision=3), settled=99)
        assert await store.dead_deliveries("watch", 0, 10) == [again]
        assert await store.observers() == [replace(WATCH, revision=3, dead_deliveries=1)]

    async def test_replay_marks_one_dead_delivery_or_all(self, store: Store) -> None:
        async def replaying(observer_id: str, limit: int = 10) -> list[DeadDelivery]:
            return await store.dead_deliveries(observer_id, 0, limit, only_replaying=True)

        await _set_aside(store, "watch", 1, 2, 3)
        await _set_aside(store, "other", 2)
        assert (
            await store.replay("watch", 9, AUDIT) == await store.replay("absent", None, AUDIT) == 0
        )
        assert await store.replay("watch", 2, AUDIT) == 1
        assert await replaying("watch", 1) == [replace(_dead(2), replaying=True)]
        assert await store.replay("watch", None, AUDIT) == 3
        assert len(await replaying("watch")) == 3
        assert await replaying("other") == []
        assert await audited(store) == [1, 3]

    async def test_an_observer_is_removed_whole_at_its_revision(self, store: Store) -> None:
        await _set_aside(store, "watch", 1, 2)
        assert not await store.save_observer(WATCH, audit=AUDIT)
        assert not await store.remove_observer(WATCH, AUDIT)
        assert await audited(store) == []
        assert await store.remove_observer(replace(WATCH, revision=1), AUDIT)
        assert await store.observers() == []
        assert await store.save_observer(WATCH, audit=AUDIT)
        assert await store.dead_deliveries("watch", 0, 10) == []
        assert await audited(store) == [1, 1]


class BoundedReplayTests(Fixtures):
    async def test_a_bounded_replay_leaves_what_failed_later(self, store: Any) -> None:
        await _set_aside(store, "watch", 1, 2)
        await _set_aside(store, "other", 2)
        assert await store.replay_until("watch", NOW - 1, AUDIT) == 0
        assert await store.dead_deliveries("watch", 0, 10, only_replaying=True) == []
        assert await store.replay_until("watch", NOW, AUDIT) == 2
        assert len(await store.dead_deliveries("watch", 0, 10, only_replaying=True)) == 2
        assert await store.dead_deliveries("other", 0, 10, only_replaying=True) == []
        assert await audited(store) == [2]
