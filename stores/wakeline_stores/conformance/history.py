"""What the feed and the timelines record under each history policy."""

import pytest
from msgspec.structs import replace

from wakeline_broker.contract import (
    Content,
    Failure,
    HistoryPolicy,
    Reason,
    State,
    Store,
    Transition,
)
from wakeline_stores.conformance.fixtures import Fixtures, OpenStore
from wakeline_stores.conformance.moves import (
    FAILURE,
    NOW,
    get,
    id_of,
    label_of,
    move,
    new,
    read_on,
    retry,
    start,
    success,
    take,
)


async def _fail_then_succeed(store: Store) -> list[Transition]:
    """Runs a job, and gives its timeline as the fullest policy records it."""
    await store.enqueue([new("a", key="k")], NOW)
    await take(store, now=NOW + 1)
    await retry(store, "a", now=NOW + 2)
    [lease] = await take(store, now=NOW + 3)
    await store.succeed(success(lease, output=b"out"), NOW + 4)
    job = (0, id_of("a"), "job", "main", "k")
    return [
        Transition(*job, State.SCHEDULED, 0, NOW, Reason.ENQUEUED),
        Transition(*job, State.LEASED, 1, NOW + 1, Reason.CLAIMED),
        Transition(*job, State.SCHEDULED, 1, NOW + 2, Reason.FAILED, FAILURE),
        Transition(*job, State.LEASED, 2, NOW + 3, Reason.CLAIMED),
        Transition(*job, State.SUCCEEDED, 2, NOW + 4, Reason.SUCCEEDED),
    ]


class HistoryTests(Fixtures):
    @pytest.mark.parametrize("policy", list(HistoryPolicy))
    async def test_the_policy_decides_the_history_and_nothing_else(
        self, open_store: OpenStore, policy: HistoryPolicy
    ) -> None:
        store = open_store(policy)
        full = await _fail_then_succeed(store)
        expected = {
            HistoryPolicy.OFF: [],
            HistoryPolicy.TRANSITIONS: [replace(each, failure=None) for each in full],
            HistoryPolicy.FAILURE_DETAIL: full,
        }[policy]
        assert await store.timeline(id_of("a"), 10) == expected
        assert await read_on(store) == [replace(t, position=n) for n, t in enumerate(expected, 1)]
        assert await store.content(id_of("a"), "output") == Content(b"out")
        assert (await get(store, "a")).failure == FAILURE

    async def test_a_timeline_gives_the_latest_transitions_oldest_first(self, store: Store) -> None:
        full = await _fail_then_succeed(store)
        await store.enqueue([new("b")], NOW)
        for limit in range(1, 7):
            assert await store.timeline(id_of("a"), limit) == full[-limit:]
        assert await store.timeline(id_of("absent"), 10) == []

    async def test_each_change_of_a_batch_records_its_own_failure(self, store: Store) -> None:
        failures = {"a": FAILURE, "b": Failure("KeyError", "b"), "c": None}
        changes = []
        for label, failure in failures.items():
            await start(store, label)
            job = await get(store, label)
            changes.append(move(job, State.DEAD_LETTERED, Reason.ABORTED, NOW, failure))
        await store.apply(changes, NOW)
        assert {label_of(each.job_id): each.failure for each in await read_on(store, 6)} == failures
        for label, failure in failures.items():
            timeline = await store.timeline(id_of(label), 9)
            assert [each.failure for each in timeline] == [None, None, failure]
