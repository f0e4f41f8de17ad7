"""What `current_job()` gives outside an attempt: in an observer, or in an entity's consumer."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from functools import cached_property
from typing import Any

from wakeline.errors import WakelineError
from wakeline.records.jobs import Transition
from wakeline.v1.worker_pb2 import Beat, Lease
from wakeline.worker.context import RunningJob, StopReason


class _NoUplink:
    def send(self, beat: Beat, committed: Future[None] | None = None) -> None:
        if committed:
            committed.set_exception(WakelineError("a delivery has no checkpoint; only a job has"))


class Delivery(RunningJob):
    """It holds no lease. `describe` makes a stand-in, which most deliveries never need."""

    _uplink: Any = _NoUplink()
    _checkpoint = b""
    _reason = None

    def __init__(
        self,
        describe: Callable[[], Lease],
        transition: Transition | None = None,
        deadline: float = math.inf,
    ) -> None:
        self._describe = describe
        self._transition = transition
        self._deadline = deadline

    @property
    def stop_reason(self) -> StopReason | None:
        return StopReason.TIMEOUT if time.monotonic() >= self._deadline else super().stop_reason

    @property
    def enqueued_at(self) -> datetime:
        """An observer's delivery has waited since its transition."""
        return self._transition.time if self._transition else super().enqueued_at

    @cached_property
    def _lease(self) -> Lease:  # type: ignore[override]
        return self._describe()
