"""Store: construction, the schema and closing."""

import pytest

from wakeline_broker.contract import Content, HistoryPolicy, Observer, SchemaError, State, Store
from wakeline_stores.conformance.fixtures import Fixtures, OpenStore
from wakeline_stores.conformance.moves import (
    EVERYTHING,
    LEASE,
    NOW,
    get,
    id_of,
    new,
    positions,
    read_on,
    search,
    start,
    success,
    take,
)


class LifecycleTests(Fixtures):
    async def test_a_store_declares_its_policy_and_transactional_enqueue(
        self, open_store: OpenStore
    ) -> None:
        for policy in HistoryPolicy:
            store = open_store(policy)
            assert store.history_policy is policy
            assert isinstance(store.supports_transactional_enqueue, bool)

    async def test_closing_is_safe_twice_and_before_any_use(self, open_store: OpenStore) -> None:
        await open_store().close()
        store = open_store()
        assert await store.enqueue([new("a")], NOW) == [None]
        await store.close()
        await store.close()

    async def test_migrating_a_current_schema_changes_nothing(self, store: Store) -> None:
        await start(store)
        job, feed = await get(store, "a"), await read_on(store)
        await store.migrate()
        await store.verify()
        assert (await get(store, "a"), await read_on(store)) == (job, feed)

    async def test_empty_batches_are_answered(self, store: Store) -> None:
        assert await store.enqueue([], NOW) == []
        assert await store.load() == []
        assert await store.apply([], NOW) == []
        assert await store.renew([], LEASE, NOW) == []
        assert (await store.succeed_many([], NOW)).recorded == []
        assert await store.due([]) == {}
        assert await read_on(store) == []


class DurabilityTests(Fixtures):
    async def test_first_use_refuses_a_missing_schema_until_it_is_migrated(
        self, open_store: OpenStore
    ) -> None:
        store = open_store(auto_migrate=False)
        with pytest.raises(SchemaError):
            await store.enqueue([new("a")], NOW)
        with pytest.raises(SchemaError) as refusal:
            await store.verify()
        assert refusal.value.found is None
        await store.migrate()
        assert await store.enqueue([new("a")], NOW) == [None]

    async def test_everything_outlives_the_store_that_wrote_it(
        self, store: Store, open_store: OpenStore
    ) -> None:
        await store.succeed(success(await start(store, "a"), output=b"kept"), NOW)
        lease = await start(store, "b")
        observer = Observer(id="watch", filter=EVERYTHING, position=2)
        await store.save_observer(observer)
        jobs, feed = await search(store), await read_on(store)
        await store.close()

        store = open_store(auto_migrate=False)
        assert await search(store) == jobs
        assert await read_on(store) == feed
        assert await store.content(id_of("a"), "output") == Content(b"kept")
        assert await store.observers() == [observer]
        assert await store.succeed(success(lease), NOW)
        assert await positions(store, len(feed)) == [len(feed) + 1]

    async def test_the_history_policy_changes_without_a_migration(
        self, open_store: OpenStore
    ) -> None:
        store = open_store(HistoryPolicy.OFF)
        await store.enqueue([new("a")], NOW)
        await store.close()
        store = open_store(HistoryPolicy.TRANSITIONS, auto_migrate=False)
        await take(store)
        assert [(t.position, t.state) for t in await read_on(store)] == [(1, State.LEASED)]
