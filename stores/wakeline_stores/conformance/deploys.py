"""Aliases and Needs."""

import asyncio
from itertools import permutations
from typing import Any, Protocol, runtime_checkable

from msgspec.structs import replace

from wakeline_broker.contract import (
    Aliases,
    Declaration,
    FlowControl,
    Graphs,
    Needs,
    NewJob,
    Parent,
    State,
    Store,
    Unread,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    NOW,
    RETRY,
    cancel,
    complete,
    get,
    id_of,
    labels_of,
    new,
    retried,
    search,
    start,
    take,
    tallies,
    wanting,
)

_NEEDS = ("application/x-ünknown", "zstd")


@runtime_checkable
class FlowAndAliases(FlowControl, Aliases, Protocol): ...


@runtime_checkable
class GraphsAndAliases(Graphs, Aliases, Protocol): ...


def _known_as(label: str, *others: str, **fields: Any) -> NewJob:
    """Each label serves as a name and as the id under that name."""
    alias_ids = tuple(map(id_of, others))
    return new(label, name=label, aliases=others, alias_ids=alias_ids, **fields)


def _releases(n: int) -> list[NewJob]:
    """One job before a rename, after it, and after another."""
    return [_known_as(f"a{n}"), _known_as(f"b{n}", f"a{n}"), _known_as(f"c{n}", f"b{n}", f"a{n}")]


class AliasTests(Fixtures):
    async def test_one_job_stands_for_all_of_its_names_in_any_order(self, store: Store) -> None:
        for n, order in enumerate(permutations(range(3))):
            apart, together = ([_releases(m)[i] for i in order] for m in (n, n + 10))
            answers = [(await store.enqueue([job], NOW))[0] for job in apart]
            assert answers == [None, apart[0].id, apart[0].id]
            assert await store.enqueue(together, NOW) == [None, together[0].id, together[0].id]
            assert await store.enqueue([_known_as(f"c{n}")], NOW) == [apart[0].id]
        assert len(await search(store)) == 12

    async def test_a_kept_id_is_no_job_and_goes_with_its_job(self, store: Store) -> None:
        assert isinstance(store, Aliases)
        await complete(store, "b", alias_ids=(id_of("a"),))
        await store.enqueue([_known_as("d", "c")], NOW)
        assert await store.real_ids([id_of(each) for each in "abx"]) == {id_of("a"): id_of("b")}
        assert await store.load(ids=[id_of("a")]) == []
        assert await store.content(id_of("a"), "payload") is None
        assert await store.purge(State.SUCCEEDED, NOW + 1, 10) == 1
        assert await store.enqueue([new("a"), new("c")], NOW) == [None, id_of("d")]

    async def test_racing_enqueues_under_several_names_create_one_job(
        self, store: Store, peer: Store
    ) -> None:
        for n in range(20):
            jobs = _releases(n)[n % 3 :] + _releases(n)[: n % 3]
            racers = zip([store, peer, store], jobs, strict=True)
            answers = await asyncio.gather(*(each.enqueue([job], NOW) for each, job in racers))
            assert answers.count([None]) == 1
            assert len({answer or job.id for [answer], job in zip(answers, jobs, strict=True)}) == 1
        assert len(await search(store)) == 20


class FlowAliasTests(Fixtures):
    async def test_a_unique_key_is_held_under_every_name(self, store: Store) -> None:
        names: list[dict[str, Any]] = [{"name": "job"}, {"name": "other", "aliases": ("job",)}]
        for n, (first, second) in enumerate(permutations(names)):
            a, b = new(f"a{n}", unique_key="u", **first), new(f"b{n}", unique_key="u", **second)
            assert await store.enqueue([a, b], NOW) == [None, a.id]
            assert await store.enqueue([b], NOW) == [a.id]
            await cancel(store, f"a{n}")


class GraphAliasTests(Fixtures):
    async def test_a_parent_may_be_named_by_an_id_that_it_keeps(self, store: Store) -> None:
        assert isinstance(store, Graphs)
        await store.enqueue([_known_as("b", "a")], NOW)
        child = new("child", parents=(Parent(id_of("a"), True),))
        assert await store.enqueue_graph([new("a"), child], NOW) == [id_of("b"), None]
        [parent] = await store.parents(child.id, 0, 10, 1000)
        assert parent.job_id == id_of("b")


class NeedsTests(Fixtures):
    async def test_a_job_with_needs_goes_only_to_a_claim_that_asks_for_it(
        self, store: Store
    ) -> None:
        assert isinstance(store, Needs)
        await store.enqueue([new(f"later{n}", due_at=NOW + 1) for n in range(2001)], NOW)
        assert await store.unread() == []
        for label, key in (("a", ""), ("b", "key")):
            await start(store, label, key=key)
            change = retried(await get(store, label))
            change = replace(change, after=replace(change.after, needs=_NEEDS))
            assert await store.apply([change], NOW) == [True]
            assert (await get(store, label)).needs == _NEEDS
        assert await store.unread() == [Unread("main", "job", _NEEDS)]
        assert await tallies(store) == {State.SCHEDULED: 2003}
        assert await store.oldest_due(NOW) == {"main": NOW}
        assert await take(store) == []

        await store.enqueue([new("c")], NOW)
        names = ("job", store.unread_name("job", _NEEDS))
        claim = wanting(5, declarations=tuple(Declaration(name, RETRY) for name in names))
        leases = await take(store, claim)
        assert sorted(labels_of(leases)) == ["a", "b", "c"]
        assert {lease.name for lease in leases} == {"job"}
        assert (await get(store, "a")).needs == ()
        assert await store.unread() == []
