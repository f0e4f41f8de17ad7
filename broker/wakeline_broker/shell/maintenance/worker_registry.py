"""Keeps the store's list of live workers, and with the same write learns if the store works."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from wakeline_broker.contract import Worker
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit

_FIRST_BACKOFF = 0.05
# Enough for a worker's default grace, and then for its successor to start.
_RESTART_SECONDS = 60.0


class WorkerRegistry:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._saves = GroupCommit(runtime.health, self._save)
        self._streams: dict[str, dict[object, Worker]] = {}
        self._left: dict[str, Worker] = {}

    def restarting(self) -> list[Worker]:
        """The workers that left this broker so lately that a successor may be on its way."""
        now = self._runtime.now()
        return [each for each in self._left.values() if each.expires_at > now]

    @asynccontextmanager
    async def of(self, worker: Worker, *, lingers: bool) -> AsyncIterator[None]:
        """List a worker while its stream is open, and if it lingers, for a lease afterwards."""
        stream = object()
        self._streams.setdefault(worker.id, {})[stream] = worker
        self._left.pop(worker.id, None)
        try:
            await self._saves.submit([self._renewed(worker)])
            yield
        finally:
            del self._streams[worker.id][stream]
            if not self._streams[worker.id]:
                del self._streams[worker.id]
                if not lingers:
                    self._saves.submit([replace(worker, expires_at=0.0)])
                    until = self._runtime.now() + _RESTART_SECONDS
                    self._left[worker.id] = replace(worker, expires_at=until)

    async def refresh(self) -> None:
        self._left = {each.id: each for each in self.restarting()}
        workers = [self._renewed(next(iter(each.values()))) for each in self._streams.values()]
        await (self._saves.submit(workers) if workers else self._save([]))

    async def run(self) -> None:
        health, backoff = self._runtime.health, _FIRST_BACKOFF
        while True:
            if health.ready:
                backoff = _FIRST_BACKOFF
                await health.faulted.wait(self._runtime.lease_seconds / 3)
            if not health.ready:
                await asyncio.sleep(backoff)
                backoff = min(2 * backoff, self._runtime.poll_interval)
            try:
                await self.refresh()
                await health.guard(health.check_room())
            except Refusal:
                continue
            health.recover()

    def _renewed(self, worker: Worker) -> Worker:
        return replace(worker, expires_at=self._runtime.now() + self._runtime.lease_seconds)

    async def _save(self, workers: list[Worker]) -> list[None]:
        runtime = self._runtime
        latest = list({worker.id: worker for worker in workers}.values())
        with runtime.health.watch():
            await runtime.guard(runtime.store.save_workers(latest, runtime.now()))
        return [None] * len(workers)
