"""The capability by which all brokers know who is signed in to the dashboard."""

from typing import Protocol, runtime_checkable

from msgspec import Struct

SIGN_INS_PER_TOKEN = 1000


class SignIn(Struct, frozen=True):
    """A dashboard session. It holds nothing that could be used to sign in."""

    digest: str
    """The hash of its cookie."""
    token_digest: str
    grants: str
    """The hash of what its token was granted then."""
    expires_at: float


@runtime_checkable
class SignIns(Protocol):
    """Without it, a session is known only to the broker that began it, until that stops.

    Its writes should work on a full disk, since an operator signs in to make room.
    """

    async def save_sign_in(self, sign_in: SignIn, now: float) -> None:
        """Also delete those that have expired, and its token's oldest past SIGN_INS_PER_TOKEN."""

    async def sign_in(self, digest: str) -> SignIn | None:
        """It may have expired."""

    async def remove_sign_in(self, digest: str) -> None: ...
