"""The surveys capability: a cheap read from which the dashboard draws its graphs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from wakeline_broker.contract.jobs import Reason


class Stretch(NamedTuple):
    """Neighbours in the feed that share a time and a reason. Stores of version 0.1 import it."""

    last: int
    """The position of the last."""
    size: int
    reason: Reason
    time: float


@runtime_checkable
class Surveys(Protocol):
    """Without it, the dashboard's graphs have no edges."""

    async def edges_among(self, seqs: Sequence[int]) -> list[tuple[int, int]]:
        """Each parent and child that are both among these jobs, in any order."""
