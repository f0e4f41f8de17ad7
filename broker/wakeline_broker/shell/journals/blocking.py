"""Whether a job that waits in its worker keeps another job out."""

import math

from wakeline_broker.contract import Declaration, Watched, Worker
from wakeline_broker.core.retry import JOB_RETRY
from wakeline_broker.shell.claiming.leasing import WorkerKind, start_times, with_journals
from wakeline_broker.shell.journals.entries import JournalWriter
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit


class Blocking:
    """Watches that ask the same at the same time share one look at the store."""

    def __init__(self, runtime: Runtime, journals: JournalWriter) -> None:
        self._runtime = runtime
        self._journals = journals
        self._slots = GroupCommit(runtime.health, self._for_slots)
        self._limits = GroupCommit(runtime.health, self._for_limits)
        self._workers: dict[str, Worker] = {}

    async def starts_at(self, worker_id: str, lease: Watched, worker_full: bool) -> float:
        """From when another job may be waiting for the lease's slot, or its room under a limit."""
        times = await self._slots.submit([worker_id] if worker_full else [])
        if lease.limited:
            times += await self._limits.submit([(lease.queue, lease.key)])
        return min(times, default=math.inf)

    async def _for_slots(self, worker_ids: list[str]) -> list[float]:
        runtime, now = self._runtime, self._runtime.now()
        known = self._workers
        if any(id not in known or known[id].expires_at <= now for id in worker_ids):
            known = {each.id: each for each in await runtime.guard(runtime.store.workers(now))}
            self._workers = known
        kinds = {id: self._kind(known[id]) for id in set(worker_ids) if id in known}
        times = {
            kind: min((await start_times(runtime, kind)).values(), default=math.inf)
            for kind in set(kinds.values())
        }
        # A worker that is not listed might take anything.
        return [times[kinds[id]] if id in kinds else now for id in worker_ids]

    def _kind(self, worker: Worker) -> WorkerKind:
        declarations = tuple(Declaration(name, JOB_RETRY) for name in worker.names)
        return WorkerKind(with_journals(self._journals.store, declarations), worker.queues)

    async def _for_limits(self, places: list[tuple[str, str]]) -> list[float]:
        runtime, store = self._runtime, self._journals.store
        times = {
            place: await runtime.guard(store.kept_out_from(*place, runtime.now()))
            for place in dict.fromkeys(places)
        }
        return [math.inf if (at := times[place]) is None else at for place in places]
