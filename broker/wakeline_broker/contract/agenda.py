"""The capability to say where work can start, without looking at the queues where none can."""

from collections.abc import Collection
from typing import Protocol, runtime_checkable

from wakeline_broker.contract.flow import FlowRules


@runtime_checkable
class Agenda(Protocol):
    """Without it the broker asks `due`, and tries a claim in each queue that has a job due."""

    async def start_times(
        self,
        names: Collection[str],
        queues: Collection[str],
        rules: FlowRules,
        now: float,
        until: float,
    ) -> dict[str, float]:
        """For each of these queues, or of all, when a claim for these names could first succeed.

        It has every such time up to `until`, and the first one after that. A queue where only a
        commit can let a job start is left out. A time is never late, except up to that of the
        queue's latest claim. It may be early, until a claim has found nothing there.
        """

    async def review(self, rules: FlowRules, now: float) -> None:
        """Take in what was committed since the last review. It changes no answer."""
