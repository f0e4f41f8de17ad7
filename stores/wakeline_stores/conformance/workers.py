"""WorkerStore: who is present."""

from msgspec.structs import replace

from wakeline_broker.contract import Store, Worker
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import NOW, start, success

WORKER = Worker("worker", ("job", "other"), ("main",), 4, NOW, expires_at=NOW + 10)


class WorkerTests(Fixtures):
    async def test_workers_are_added_or_replaced_and_the_rest_are_kept(self, store: Store) -> None:
        other = replace(WORKER, id="other")
        await store.save_workers([WORKER, other], NOW)
        newer = Worker("worker", ("new",), (), 8, NOW + 1, NOW + 20)
        await store.save_workers([newer], NOW + 1)
        assert set(await store.workers(NOW + 1)) == {newer, other}

    async def test_a_worker_is_hidden_at_its_expiry_and_forgotten_at_the_next_save(
        self, store: Store
    ) -> None:
        await store.save_workers([WORKER], NOW)
        assert await store.workers(NOW + 10) == []
        assert await store.workers(NOW + 9) == [WORKER]
        await store.save_workers([], NOW + 10)
        assert await store.workers(NOW) == []

    async def test_the_store_counts_each_workers_leases(self, store: Store) -> None:
        await store.save_workers([WORKER, replace(WORKER, id="idle", leases=9)], NOW)
        leases = [await start(store, label) for label in "abc"]
        await store.succeed(success(leases[0]), NOW)
        assert {w.id: w.leases for w in await store.workers(NOW)} == {"worker": 2, "idle": 0}
