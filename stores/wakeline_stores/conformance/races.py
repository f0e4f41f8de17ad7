"""Calls that overlap, on one store and, where the database is shared, on two."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from wakeline_broker.contract import (
    TERMINAL,
    Lease,
    LeaseStatus,
    Observer,
    State,
    Store,
    Transition,
)
from wakeline_stores.conformance.fixtures import Fixtures
from wakeline_stores.conformance.moves import (
    EVERYTHING,
    LEASE,
    NOW,
    beat,
    cancelled,
    get,
    label_of,
    labels_of,
    new,
    read_on,
    retried,
    start,
    success,
    take,
    tallies,
    wanting,
)

LABELS = [f"job-{n}" for n in range(40)]


async def _succeed(store: Store, lease: Lease) -> list[bool]:
    return (await store.succeed_many([success(lease)], NOW)).recorded


class RaceTests(Fixtures):
    async def test_racing_enqueues_create_each_job_once(self, store: Store, peer: Store) -> None:
        calls = [(store, LABELS), (peer, LABELS[::-1]), (store, LABELS[10:]), (peer, LABELS)]
        answers = await asyncio.gather(
            *(each.enqueue([new(label) for label in labels], NOW) for each, labels in calls)
        )
        assert sum(answer.count(None) for answer in answers) == len(LABELS)
        assert sorted(labels_of(await read_on(store))) == sorted(LABELS)
        assert await tallies(store) == {State.SCHEDULED: len(LABELS)}

    async def test_racing_claims_never_share_a_job(self, store: Store, peer: Store) -> None:
        async def drain(each: Store, worker_id: str) -> list[str]:
            return [
                label_of(lease.job_id)
                for _ in range(5)
                for lease in await take(each, wanting(3, worker_id))
            ]

        await store.enqueue([new(label) for label in LABELS], NOW)
        shares = await asyncio.gather(
            *(drain(each, f"worker-{n}") for n, each in enumerate([store, peer] * 2))
        )
        shares.append(labels_of(await take(store, wanting(len(LABELS)))))
        assert sorted(label for share in shares for label in share) == sorted(LABELS)

    async def test_racing_outcomes_have_one_winner(self, store: Store, peer: Store) -> None:
        for label in LABELS[:10]:
            lease = await start(store, label)
            change = cancelled(await get(store, label))
            calls = [
                store.apply([change], NOW),
                _succeed(peer, lease),
                peer.apply([change], NOW),
                _succeed(store, lease),
            ]
            lead = LABELS.index(label) % len(calls)
            answers = await asyncio.gather(*calls[lead:], *calls[:lead])
            assert answers.count([True]) == 1
        ends = [each for each in await read_on(store) if each.state in TERMINAL]
        assert sorted(labels_of(ends)) == LABELS[:10]

    async def test_a_job_is_either_claimed_or_cancelled(self, store: Store, peer: Store) -> None:
        for label in LABELS[:10]:
            await store.enqueue([new(label)], NOW)
            change = cancelled(await get(store, label))
            [applied], leases = await asyncio.gather(peer.apply([change], NOW), take(store))
            assert len(leases) + applied == 1
            assert (await get(store, label)).state is (State.CANCELLED if applied else State.LEASED)

    async def test_a_lease_is_either_renewed_or_expired(self, store: Store, peer: Store) -> None:
        for label in LABELS[:10]:
            lease = await start(store, label)
            change = replace(retried(await get(store, label), NOW + 99), unless_renewed=True)
            [expired], [status] = await asyncio.gather(
                peer.apply([change], NOW + LEASE), store.renew([beat(lease)], LEASE, NOW + LEASE)
            )
            assert status is (LeaseStatus.LOST if expired else LeaseStatus.RENEWED)

    async def test_racing_saves_of_an_observer_have_one_winner(
        self, store: Store, peer: Store
    ) -> None:
        for revision in range(3):
            rivals = [
                Observer(id="watch", filter=EVERYTHING, position=n, revision=revision)
                for n in range(4)
            ]
            saved = await asyncio.gather(
                *((store, peer)[each.position % 2].save_observer(each) for each in rivals)
            )
            assert saved.count(True) == 1
            assert await store.observers() == [rivals[saved.index(True)]]

    async def test_readers_that_race_with_writers_see_one_whole_feed(
        self, store: Store, peer: Store
    ) -> None:
        async def write(each: Store, queue: str) -> None:
            for n in range(8):
                await each.enqueue([new(f"{queue}-{n}", queue=queue)], NOW)
                await asyncio.sleep(0)
                [lease] = await take(each, wanting(queue=queue))
                await each.succeed(success(lease), NOW)

        async def follow(each: Store) -> list[Transition]:
            seen: list[Transition] = []
            while True:
                last_read = writing.done()
                seen += await read_on(each, seen[-1].position if seen else 0, limit=5)
                if last_read:
                    return seen
                await asyncio.sleep(0)

        writing = asyncio.gather(write(store, "a"), write(peer, "b"), write(store, "c"))
        first, second, _ = await asyncio.gather(follow(store), follow(peer), writing)
        assert first == second == await read_on(store)
        assert [each.position for each in first] == list(range(1, 3 * 8 * 3 + 1))
        for label in {label_of(each.job_id) for each in first}:
            states = [each.state for each in first if label_of(each.job_id) == label]
            assert states == [State.SCHEDULED, State.LEASED, State.SUCCEEDED]

    async def test_a_cancelled_call_takes_effect_whole_or_not_at_all(self, store: Store) -> None:
        for turns in (1, 2, 4, 8, 16, 64, 256):
            batch = [new(f"{turns}-{label}") for label in LABELS]
            call = asyncio.ensure_future(store.enqueue(batch, NOW))
            for _ in range(turns):
                await asyncio.sleep(0)
            call.cancel()
            with suppress(asyncio.CancelledError):
                await call
            assert (await store.enqueue(batch, NOW)).count(None) in (0, len(batch))
        assert len(await read_on(store)) == 7 * len(LABELS)
        assert await tallies(store) == {State.SCHEDULED: 7 * len(LABELS)}
