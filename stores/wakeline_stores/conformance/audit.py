"""AuditStore: the record of operators' actions."""

from typing import Any

from msgspec.structs import replace

from wakeline_broker.contract import Audit, AuditFilter, Store
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import AUDIT, NOW, cancelled, get, new


class AuditTests(Fixtures):
    async def test_a_record_commits_with_the_count_of_what_changed(self, store: Store) -> None:
        await store.enqueue([new("a"), new("b")], NOW)
        changes = [cancelled(await get(store, label)) for label in "aba"]
        assert await store.apply(changes, NOW, AUDIT) == [True, True, False]
        assert await store.apply(changes, NOW, AUDIT) == [False] * 3
        assert await store.audit(2**63 - 1, 10) == [replace(AUDIT, count=2, seq=1)]

    async def test_records_are_paged_newest_first_and_trimmed_by_age(self, store: Store) -> None:
        for n in range(4):
            await store.enqueue([new(f"{n}")], NOW)
            await store.apply(
                [cancelled(await get(store, f"{n}"))], NOW, replace(AUDIT, time=NOW + n)
            )
        [newest] = await store.audit(2**63 - 1, 1)
        assert [each.time for each in await store.audit(newest.seq, 2)] == [NOW + 2, NOW + 1]
        assert [await store.trim_audit(NOW + 3, 2) for _ in range(3)] == [2, 1, 0]
        assert await store.audit(2**63 - 1, 10) == [newest]


class AuditSearchTests(Fixtures):
    async def test_records_are_found_by_each_field_and_by_the_jobs_they_changed(
        self, store: Any
    ) -> None:
        records = [
            Audit(NOW, "ada", "jobs.cancel", "queue='mail'"),
            Audit(NOW + 1, "ada", "workflow.cancel", "a flow"),
            Audit(NOW + 1, "adam", "jobs.cancel", "every job"),
            Audit(NOW + 2, "ada", "jobs.cancel", "every job"),
        ]
        for n, record in enumerate(records):
            await store.enqueue([new(f"{n}")], NOW)
            await store.apply([cancelled(await get(store, f"{n}"))], NOW, record)
        first = (await get(store, "0")).id

        async def found(**fields: Any) -> list[int]:
            seqs = [2**63 - 1]
            while page := await store.find_audit(AuditFilter(**fields), seqs[-1], 1):
                seqs.append(page[0].seq)
            return seqs[1:]

        assert await found(actor="ada") == [4, 2, 1]
        assert await found(action="jobs.cancel") == [4, 3, 1]
        assert await found(actor="ada", action="jobs.cancel", since=NOW + 1) == [4]
        assert await found(since=NOW + 1, until=NOW + 2) == [3, 2]
        assert await found(target="a flow") == [2]
        assert await found(target=first, actor="ada", action="jobs.cancel") == [1]
        assert await found(target=first, actor="adam") == await found(target="queue='mail'") == []
        await store.trim_audit(NOW + 1, 10)
        assert await found(target=first) == []
