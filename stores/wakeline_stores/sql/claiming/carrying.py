"""Claims that ride in the commit of an enqueue or a success.

This is the way for an engine whose statements are cheap. PostgreSQL does the same in one round
trip, in `postgres/statements/carrying.py`.
"""

from collections.abc import Collection, Sequence
from typing import TypeVar

from wakeline_broker.contract import Claim, Claimed, NewJob, Resolver, Succeeded, Success
from wakeline_stores.sql.claiming.claim import claim_within
from wakeline_stores.sql.database import Database, Session, Work
from wakeline_stores.sql.graphs import edges
from wakeline_stores.sql.jobs.enqueue import enqueue

T = TypeVar("T")


class CarryingDatabase(Database):
    async def enqueue_and_claim(
        self, jobs: Sequence[NewJob], claim: Claim, now: float
    ) -> tuple[list[str | None], Claimed | None]:
        carrier = _Carrier(self, claim, now)
        return await enqueue(carrier, jobs, now), carrier.claimed

    async def succeed_and_claim(
        self,
        successes: Sequence[Success],
        claim: Claim,
        ahead: Collection[str],
        resolver: Resolver,
        now: float,
    ) -> tuple[Succeeded, Claimed | None]:
        return await self.write_and_claim(
            lambda db: self.succeed_and_release(db, successes, resolver, now), claim, ahead, now
        )

    async def write_and_claim(
        self, work: Work[T], claim: Claim, ahead: Collection[str], now: float
    ) -> tuple[T, Claimed | None]:
        """As `write_at_once`, with the claim in the same commit."""

        async def both(db: Session) -> tuple[T, Claimed | None]:
            written = await work(db)
            if isinstance(written, Succeeded) and any(each in ahead for each in written.freed):
                return written, None
            return written, await claim_within(db, claim, now)

        return await self.write(both)

    async def succeed_and_release(
        self, db: Session, successes: Sequence[Success], resolver: Resolver, now: float
    ) -> Succeeded:
        succeeded = await db.succeed(successes, now)
        if not succeeded.parents:
            return succeeded
        return await edges.release_children(db, successes, succeeded, resolver, now)


class _Carrier(Database):
    """Adds a claim to the first write that is a single statement. Longer ones go without."""

    def __init__(self, store: CarryingDatabase, claim: Claim, now: float) -> None:
        self._store = store
        self._claim = claim
        self._now = now
        self.claimed: Claimed | None = None

    async def read(self, work: Work[T]) -> T:
        return await self._store.read(work)

    async def write(self, work: Work[T]) -> T:
        return await self._store.write(work)

    async def write_at_once(self, work: Work[T]) -> T:
        if self.claimed:
            return await self._store.write_at_once(work)
        written, self.claimed = await self._store.write_and_claim(work, self._claim, (), self._now)
        return written
