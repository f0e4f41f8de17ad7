"""Heartbeats and successes on PostgreSQL. The SQL is in `../schema/0002/62_leases.sql`."""

from collections.abc import Sequence

from msgspec.structs import replace

from wakeline_broker.contract import Beat, LeaseStatus, Run, Succeeded, Success
from wakeline_stores.postgres.statements import parameters
from wakeline_stores.sql.columns import pack, unpack
from wakeline_stores.sql.database import Fence, Session, fence_of

_STATUSES = {"R": LeaseStatus.RENEWED, "C": LeaseStatus.CANCEL, "T": LeaseStatus.TIMEOUT}


async def renew(
    db: Session, beats: Sequence[Beat], lease_seconds: float, now: float
) -> list[LeaseStatus]:
    merged = _merge(beats)
    fences = sorted(merged)
    [(places, letters)] = await db.fetch(
        f"SELECT * FROM wl.renew({parameters(8)}, {{version}})",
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
    db: Session, successes: Sequence[Success], now: float, edges: int = 0
) -> Succeeded:
    """It may resolve the jobs' edges as well, if they have no more than `edges`."""
    seqs = [success.seq for success in successes]
    order = sorted(range(len(seqs)), key=seqs.__getitem__)
    ordered = [successes[index] for index in order]
    [(places, freed, parents, runs)] = await db.fetch(
        f"SELECT * FROM wl.succeed({parameters(10)}, {{version}})",
        [success.seq for success in ordered],
        [success.attempt for success in ordered],
        [success.worker_id for success in ordered],
        [success.stamp for success in ordered],
        [success.output for success in ordered],
        [success.content_type for success in ordered],
        [success.encoding for success in ordered],
        edges,
        now,
        db.history,
    )
    recorded = [places is None] * len(successes)
    for place in places or ():
        recorded[order[place - 1]] = True
    return Succeeded(recorded, freed or (), bool(parents), unpack(runs, list[Run]) or ())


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
