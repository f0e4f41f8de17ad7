"""The capability to make a claim in the commit of another write."""

from collections.abc import Collection, Sequence
from typing import Protocol, runtime_checkable

from wakeline_broker.contract.graphs import Resolver
from wakeline_broker.contract.jobs import NewJob
from wakeline_broker.contract.leases import Claim, Claimed, Succeeded, Success


@runtime_checkable
class CarriedClaims(Protocol):
    """Saves a commit between a write and the claim that follows it. Without it they go apart.

    The result is that of the write and then `claim`, with nothing in between, and a fault undoes
    both. A store may leave the claim out and give None for it, and should do so rather than have
    the write wait for a lock. Each lease has its `enqueued_at`, `tags` and `attempts_left`.
    """

    async def enqueue_and_claim(
        self, jobs: Sequence[NewJob], claim: Claim, now: float
    ) -> tuple[list[str | None], Claimed | None]:
        """`enqueue`, and then `claim`."""

    async def succeed_and_claim(
        self,
        successes: Sequence[Success],
        claim: Claim,
        ahead: Collection[str],
        resolver: Resolver,
        now: float,
    ) -> tuple[Succeeded, Claimed | None]:
        """`succeed_many`, and then `claim` unless one of the queues `ahead` is among the `freed`.

        In between it may resolve the edges of these jobs, as `resolve_edges` would. The queues of
        the children that it releases are then among the `freed`, and `parents` is false.
        """
