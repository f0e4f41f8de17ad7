"""The dashboard's sessions."""

from wakeline_broker.contract import SIGN_INS_PER_TOKEN, SignIn
from wakeline_stores.sql.database import Session, frees, reads

_OLDEST_KEPT = """
    SELECT expires_at FROM wl.sign_ins WHERE token_digest = $2
    ORDER BY expires_at DESC LIMIT 1 OFFSET $3
"""


@frees
async def save_sign_in(db: Session, sign_in: SignIn, now: float) -> None:
    await db.execute(
        f"""DELETE FROM wl.sign_ins
            WHERE expires_at <= $1 OR (token_digest = $2 AND expires_at < ({_OLDEST_KEPT}))""",
        now,
        sign_in.token_digest,
        SIGN_INS_PER_TOKEN - 2,
    )
    await db.execute(
        """INSERT INTO wl.sign_ins (digest, token_digest, grants, expires_at)
           VALUES ($1, $2, $3, $4)""",
        sign_in.digest,
        sign_in.token_digest,
        sign_in.grants,
        sign_in.expires_at,
    )


@reads
async def sign_in(db: Session, digest: str) -> SignIn | None:
    query = "SELECT digest, token_digest, grants, expires_at FROM wl.sign_ins WHERE digest = $1"
    return next((SignIn(**row) for row in await db.fetch(query, digest)), None)


@frees
async def remove_sign_in(db: Session, digest: str) -> None:
    await db.execute("DELETE FROM wl.sign_ins WHERE digest = $1", digest)
