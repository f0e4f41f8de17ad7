"""PostgreSQL's hot statements: one call each, with a batch as parallel arrays."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import repeat
from typing import TypeVar

from msgspec.structs import replace

from wakeline_broker.contract import (
    Beat,
    Claim,
    Claimed,
    Floor,
    Lease,
    LeaseStatus,
    NewJob,
    Origin,
    Run,
    Succeeded,
    Success,
)
from wakeline_stores.sql import locks
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Fence, Row, Session, fence_of

T = TypeVar("T")


@cache
def _parameters(count: int) -> str:
    return ", ".join(f"${n}" for n in range(1, count + 1))


_TAKE = f"SELECT * FROM wl.take({_parameters(13)})"
_STATUSES = {"R": LeaseStatus.RENEWED, "C": LeaseStatus.CANCEL, "T": LeaseStatus.TIMEOUT}


class PostgresStatements:
    async def insert(
        self, db: Session, jobs: Sequence[NewJob], now: float, history: bool
    ) -> Collection[str] | None:
        keys = _unless_blank([job.key for job in jobs])
        [(created,)] = await db.fetch(
            f"SELECT wl.enqueue({_parameters(17)}, {{version}})",
            [job.id for job in jobs],
            [job.name for job in jobs],
            [job.queue for job in jobs],
            [job.due_at for job in jobs],
            [job.payload for job in jobs],
            keys,
            _unless_blank([job.priority for job in jobs]),
            _unless_blank([job.timeout for job in jobs]),
            _unless_blank([job.retry and pack(job.retry) for job in jobs]),
            _unless_blank([pack(job.tags) if job.tags else None for job in jobs]),
            _unless_blank([job.origin and pack(job.origin) for job in jobs]),
            _unless_blank([len(job.parents) for job in jobs]),
            _unless_blank([job.content_type for job in jobs]),
            _unless_blank([job.encoding for job in jobs]),
            list(locks.orders(job.queue for job in jobs if job.key)) if keys else [],
            now,
            history,
        )
        return None if created is None else list(created)

    async def claim_at_once(
        self, db: Session, claim: Claim, now: float, history: bool
    ) -> Claimed | None:
        """A whole claim outside any transaction, or None if it needs the rules."""
        call = f"CALL wl.claim({_parameters(11)}, {{version}})"
        [(done, *columns)] = await db.fetch(call, *_arguments(claim), now, history)
        return _claimed(claim, columns) if done else None

    async def take(
        self, db: Session, claim: Claim, limited: bool, now: float, history: bool
    ) -> Claimed:
        [row] = await db.fetch(_TAKE, *_arguments(claim), now, history, limited, None)
        return _claimed(claim, row)

    async def lease(
        self, db: Session, claim: Claim, seqs: list[int], limited: bool, now: float, history: bool
    ) -> list[Lease]:
        [row] = await db.fetch(_TAKE, *_arguments(claim), now, history, limited, seqs)
        return _claimed(claim, row).leases

    async def renew(
        self, db: Session, beats: Sequence[Beat], lease_seconds: float, now: float
    ) -> list[LeaseStatus]:
        merged = _merge(beats)
        fences = sorted(merged)
        [(places, letters)] = await db.fetch(
            f"SELECT * FROM wl.renew({_parameters(8)}, {{version}})",
            *([fence[part] for fence in fences] for part in range(4)),
            [pack(merged[fence].progress) for fence in fences],
            [merged[fence].checkpoint for fence in fences],
            lease_seconds,
            now,
        )
        passed = {
            fences[place - 1]: _STATUSES[letter]
            for place, letter in zip(places or (), letters or "", strict=True)
        }
        return [passed.get(fence_of(beat), LeaseStatus.LOST) for beat in beats]

    async def succeed(
        self, db: Session, successes: Sequence[Success], now: float, history: bool
    ) -> Succeeded:
        seqs = [success.seq for success in successes]
        order = sorted(range(len(seqs)), key=seqs.__getitem__)
        ordered = [successes[index] for index in order]
        [(places, freed, parents, runs)] = await db.fetch(
            f"SELECT * FROM wl.succeed({_parameters(9)}, {{version}})",
            [success.seq for success in ordered],
            [success.attempt for success in ordered],
            [success.worker_id for success in ordered],
            [success.stamp for success in ordered],
            [success.output for success in ordered],
            [success.content_type for success in ordered],
            [success.encoding for success in ordered],
            now,
            history,
        )
        recorded = [places is None] * len(successes)
        for place in places or ():
            recorded[order[place - 1]] = True
        return Succeeded(recorded, freed or (), bool(parents), unpack(runs, list[Run]) or ())

    async def number_feed(self, db: Session, floor: Floor) -> tuple[int, int]:
        [(before, head)] = await db.fetch("SELECT * FROM wl.number_feed($1, $2, {version})", *floor)
        return before, head

    async def draw_seqs(self, db: Session, count: int) -> list[int]:
        query = "SELECT nextval('wl.jobs_seq_seq') FROM generate_series(1, $1::int)"
        return [seq for (seq,) in await db.fetch(query, count)]

    async def lock(self, db: Session, names: Collection[str]) -> None:
        if names:
            await db.execute("SELECT wl.take_locks($1)", list(names))

    async def lock_graph(self, db: Session) -> None:
        await db.execute("SELECT pg_advisory_xact_lock(hashtext('wakeline locks {schema}'), -1)")


def _unless_blank(values: list[T]) -> list[T]:
    return values if any(values) else []


def _arguments(claim: Claim) -> tuple[object, ...]:
    workers = {worker_id: n for n, worker_id in enumerate(dict.fromkeys(claim.slots), 1)}
    return (
        claim.queue,
        claim.names,
        [pack(declaration.retry) for declaration in claim.declarations],
        [declaration.timeout for declaration in claim.declarations],
        list(workers),
        [workers[worker_id] for worker_id in claim.slots],
        claim.max_bytes,
        claim.lease_seconds,
        claim.stamp,
    )


def _claimed(claim: Claim, row: Row) -> Claimed:
    seqs, attempts, ids, names, *columns, origins, due_ats, next_due = row
    if seqs is None:
        return Claimed([], next_due)
    columns += (
        [origin and unpack(origin, Origin) for origin in origins],
        due_ats,
        repeat(claim.stamp),
    )
    leases = map(Lease, seqs, attempts, claim.slots, ids, names, repeat(claim.queue), *columns)
    return Claimed(list(leases), next_due)


def _merge(beats: Sequence[Beat]) -> dict[Fence, Beat]:
    """One beat for each lease, with the latest of what they carry: a row is updated only once."""
    merged: dict[Fence, Beat] = {}
    for beat in beats:
        fence = fence_of(beat)
        if earlier := merged.get(fence):
            checkpoint = earlier.checkpoint if beat.checkpoint is None else beat.checkpoint
            beat = replace(beat, progress=beat.progress or earlier.progress, checkpoint=checkpoint)
        merged[fence] = beat
    return merged
