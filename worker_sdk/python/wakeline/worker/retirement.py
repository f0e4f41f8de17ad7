"""Winds down a worker that has reached `--max-jobs` or `--max-memory`.

Unlike a shutdown it has no grace, and no handler hears of it: each job runs to its end.
"""

import logging
from collections.abc import Sequence

from wakeline.declarations.definitions import Registry
from wakeline.worker.observing.observers import Consumer
from wakeline.worker.options import Options
from wakeline.worker.session.claims import Claims
from wakeline.worker.session.recycling_ledger import RecyclingLedger
from wakeline.worker.session.shared_ledger import SharedLedger

log = logging.getLogger("wakeline.worker")


class Retirement:
    """Made before any stream starts, since it gives them a ledger that keeps to the limits."""

    def __init__(
        self,
        registry: Registry,
        options: Options,
        shared: SharedLedger,
        claims: Claims,
        consumers: Sequence[Consumer],
    ) -> None:
        in_children = {name for name, job in registry.jobs.items() if job.executor == "process"}
        shared.ledger = self._ledger = RecyclingLedger(
            options.concurrency, options.recycling, in_children, shared.slots_freed.set
        )
        self._shared = shared
        self._claims = claims
        self._consumers = consumers
        self._batches = 0
        self._begun = False
        self.done = False

    def advance(self) -> bool:
        """Call this several times a second. Returns whether the worker is retiring."""
        if (batches := sum(each.batches_done for each in self._consumers)) > self._batches:
            self._batches = batches
            self._ledger.check_limits()
        if self._ledger.spent and not self._begun:
            log.info("replacing this process once its jobs have ended, as %s", self._ledger.spent)
            self._begun = True
            self._claims.finish()
        if self._begun and not self._claims.alive and not self._shared.held():
            for consumer in self._consumers:
                consumer.wind_down(cancel=False)
            self.done = not any(each.deliverer.busy for each in self._consumers)
        return self._begun
