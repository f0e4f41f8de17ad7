"""Claims. Their SQL is each engine's own: see its `statements/claim.py`."""

from wakeline_broker.contract import Claim, Claimed
from wakeline_stores.sql.database import Session, writes


@writes
async def claim(db: Session, claim: Claim, now: float) -> Claimed:
    return await claim_within(db, claim, now)


async def claim_within(db: Session, claim: Claim, now: float) -> Claimed:
    """A whole claim inside the caller's transaction."""
    return await db.claim(claim, now)
