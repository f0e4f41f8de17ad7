"""Renewing and ending leases, and finding those that ran out."""

from collections.abc import Sequence

from wakeline_broker.contract import Beat, Job, LeaseStatus, LeaseStore, Succeeded, Success
from wakeline_stores.sql.database import Database, Session, reads
from wakeline_stores.sql.jobs.rows import ALL_LEASES, select_jobs


async def renew(
    store: Database, beats: Sequence[Beat], lease_seconds: float, now: float
) -> list[LeaseStatus]:
    return await store.write_at_once(lambda db: db.renew(beats, lease_seconds, now))


async def succeed(store: LeaseStore, success: Success, now: float) -> bool:
    return (await store.succeed_many([success], now)).recorded[0]


async def succeed_many(store: Database, successes: Sequence[Success], now: float) -> Succeeded:
    return await store.write_at_once(lambda db: db.succeed(successes, now))


@reads
async def expired(db: Session, now: float, limit: int) -> list[Job]:
    chosen = f"SELECT seq FROM {ALL_LEASES} AND expires_at <= $1 LIMIT $2"
    return await select_jobs(db, chosen, now, limit)
