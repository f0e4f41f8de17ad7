"""Takes back the leases of workers that have gone quiet."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from itertools import compress

from wakeline_broker.contract import Change, Isolation, Job, Reason, State, WorkerLeases
from wakeline_broker.core import machine
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.claiming.suspects import SuspectCache
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import changes

log = logging.getLogger("wakeline.broker")

_BATCH = 1000


class LeaseExpirer:
    def __init__(self, runtime: Runtime, suspects: SuspectCache) -> None:
        self._runtime = runtime
        self._suspects = suspects

    async def run(self) -> None:
        runtime = self._runtime
        interval = min(runtime.poll_interval, runtime.lease_seconds / 10)
        while True:
            with runtime.health.watch(expected=interval):
                await asyncio.sleep(interval)
            with suppress(Refusal):
                while await self.sweep() == _BATCH:
                    pass

    async def sweep(self) -> int:
        """Expire one batch, and count it. An outage is not the workers' fault, so wait one out."""
        runtime, now = self._runtime, self._runtime.now()
        with runtime.health.watch():
            jobs = await runtime.guard(runtime.store.expired(now, _BATCH))
            workers = await self._workers_of(jobs)
            if not runtime.health.steady():
                return 0
            lapses = [
                machine.expire(job, runtime.lease_seconds, now, runtime.chance(), worker)
                for job, worker in zip(jobs, workers, strict=True)
            ]
            expired = list(compress(lapses, await changes.apply(runtime, lapses, now)))
            if expired:
                self._suspects.forget()
                _log(expired)
            return len(expired)

    async def _workers_of(self, jobs: list[Job]) -> list[WorkerLeases | None]:
        """A job whose lease has gone meanwhile gets a stand-in, and its change will not hold."""
        store = self._runtime.store
        if not jobs or not isinstance(store, Isolation):
            return [None] * len(jobs)
        held = await self._runtime.guard(store.holdings({job.worker_id for job in jobs}))
        return [held.get(job.worker_id, WorkerLeases(0, 0.0)) for job in jobs]


def _log(changes: list[Change]) -> None:
    expiries = [change for change in changes if change.reason is Reason.EXPIRED]
    for worker_id, count in Counter(change.before.worker_id for change in expiries).items():
        log.warning("worker %r stopped renewing, and lost %d lease(s)", worker_id, count)
    for change in changes:
        if (job := change.after).state is State.DEAD_LETTERED:
            died = change.reason is Reason.EXPIRED
            why = "its workers keep dying" if died else "its worker did not stop it at its timeout"
            log.error("job %s (%r) is dead-lettered: %s", job.id, job.name, why)
