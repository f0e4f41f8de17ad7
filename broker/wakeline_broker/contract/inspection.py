"""The inspection capability: cheap reads that tell an operator more about jobs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from wakeline_broker.contract.jobs import Content, Job


class Attempt(NamedTuple):
    worker_id: str
    """Empty if it is not known."""
    due_at: float | None
    """From when the job could have started."""


class PayloadStart(NamedTuple):
    content: Content
    size: int
    """The bytes of the whole payload."""


@runtime_checkable
class Inspection(Protocol):
    """Without it, the dashboard shows no arguments in lists, and only the latest worker and run."""

    async def attempts(self, seq: int, first: int) -> dict[int, Attempt]:
        """What is known of a job's attempts from the number `first` on, as history allows."""

    async def payload_starts(self, seqs: Sequence[int], length: int) -> dict[int, PayloadStart]:
        """Up to `length` bytes of each job's payload, or none of one that is costly to open."""

    async def latest_runs(self, schedule_ids: Sequence[str], limit: int) -> list[Job]:
        """The newest `limit` jobs that `save_schedule` made under each id, in any order."""
