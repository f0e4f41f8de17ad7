"""JobStore: finding jobs, and grouping their errors."""

from typing import Any

from wakeline_broker.contract import FAILED, TERMINAL, ErrorGroup, Failure, Span, State, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.flow_moves import drain
from wakeline_stores.conformance.moves import (
    FAILURE,
    NOW,
    bury,
    cancel,
    complete,
    get,
    id_of,
    label_of,
    labels_of,
    new,
    requeue,
    retry,
    search,
    start,
    take,
    wanting,
)

_FILTERS: list[tuple[dict[str, Any], str]] = [
    ({}, "gfedcba"),
    ({"queue": "other"}, "c"),
    ({"name": "job", "queue": "main"}, "gfeba"),
    ({"key": "k"}, "fa"),
    ({"tag": "ü"}, "fc"),
    ({"tag": "ü", "key": "k"}, "f"),
    ({"tag": "%"}, ""),
    ({"states": TERMINAL}, "gfea"),
    ({"states": frozenset({State.LEASED, State.SCHEDULED}), "name": "job"}, "cb"),
    ({"states": frozenset({State.QUARANTINED})}, ""),
    ({"error": "NAÏVE"}, "fd"),
    ({"error": "100% $", "states": FAILED}, "f"),
    ({"error": "_"}, ""),
    ({"error": "oserror: port"}, "g"),
    ({"error_group": FAILURE.group}, "f"),
    ({"since": NOW + 1}, "gfedc"),
    ({"since": NOW + 1, "until": NOW + 2}, "edc"),
    ({"workflow_id": "absent"}, ""),
]


class SearchTests(Fixtures):
    async def test_every_filter_pages_in_both_directions(self, store: Store) -> None:
        await complete(store, "a", key="k")
        await start(store, "b")
        batch = [new("c", queue="other", tags=("ü",)), new("d", name="other"), new("e")]
        await store.enqueue(batch, NOW + 1)
        await cancel(store, "e")
        await store.enqueue([new("f", key="k", tags=("x", "ü", "x")), new("g")], NOW + 2)
        await drain(store)
        await retry(store, "d")
        await bury(store, "f")
        await bury(store, "g", Failure("OSError", "port 80"))
        for fields, labels in _FILTERS:
            for span, page, order in ((Span(), 2, 1), (Span(oldest_first=True), 1, -1)):
                jobs = await search(store, span, page, **fields)
                assert "".join(labels_of(jobs))[::order] == labels, fields
        inner = [await get(store, label) for label in "dcb"]
        assert await search(store, Span(inner[-1].seq, inner[0].seq)) == inner

    async def test_a_search_that_stops_early_misses_nothing(self, store: Store) -> None:
        rare = [0, 199, 200, 201, 9_999, 10_000, 10_001, 10_200]
        jobs = [new(f"{n}", name="rare" if n in rare else "job") for n in range(10_201)]
        await store.enqueue(jobs, NOW)
        for wanted in (frozenset[State](), frozenset({State.SCHEDULED, State.LEASED})):
            for span, order in ((Span(), -1), (Span(oldest_first=True), 1)):
                found = await search(store, span, name="rare", states=wanted)
                assert [int(label_of(job.id)) for job in found][::order] == rare

    async def test_failed_jobs_are_grouped_by_name_and_error(self, store: Store) -> None:
        odd = Failure("KeyError", "'ü'\nand a second line")
        failures = {
            "a": Failure("OSError", "port 80"),
            "b": Failure("OSError", "port 443"),
            "c": odd,
        }
        for label, failure in failures.items():
            await start(store, label)
            await bury(store, label, failure)
        ports = ErrorGroup("job", "OSError: port #", 2, id_of("b"), NOW)
        other = ErrorGroup("job", odd.group, 1, id_of("c"), NOW)
        assert await store.error_groups("", 10) == [ports, other]
        assert await store.error_groups("main", 1) == [ports]
        assert await store.error_groups("other", 10) == []
        await requeue(store, "a", "b")
        assert await store.error_groups("", 10) == [other]
        assert await search(store, error="port") == []

    async def test_the_oldest_due_job_is_found_whatever_its_name_key_and_priority(
        self, store: Store
    ) -> None:
        await store.enqueue([new("taken", due_at=NOW - 99)], NOW)
        await take(store, wanting(1))
        await store.enqueue([new("later", queue="idle", due_at=NOW + 1)], NOW)
        assert await store.oldest_due(NOW) == {}
        await store.enqueue([new(f"future-{n}", due_at=NOW + 5) for n in range(2100)], NOW)
        kinds = [("a", "", 0), ("a", "", -5), ("b", "", 5), ("a", "k", 0), ("a", "k", 3)]
        for age, (name, key, priority) in enumerate([*kinds, ("a", "l", -1)]):
            job = new(f"job-{age}", name=name, key=key, priority=priority, due_at=NOW - age)
            await store.enqueue([job], NOW)
            assert await store.oldest_due(NOW) == {"main": NOW - age}
