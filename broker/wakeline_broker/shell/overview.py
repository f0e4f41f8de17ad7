"""What operators see of queues, workers, failures and each other."""

from collections import Counter
from dataclasses import dataclass, field

from wakeline_broker.contract import (
    Audit,
    ErrorGroup,
    FlowControl,
    Limits,
    Queue,
    State,
    TransactionAge,
    Worker,
)
from wakeline_broker.shell.runtime import Runtime


@dataclass
class QueueView:
    settings: Queue
    jobs: Counter[State] = field(default_factory=Counter)
    names: set[str] = field(default_factory=set)
    names_without_worker: list[str] = field(default_factory=list)
    oldest_due_at: float | None = None
    """When the job that has waited longest became due. None if no scheduled job is due."""


class Overview:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store

    async def queues(self) -> list[QueueView]:
        counts = await self._runtime.operator_read(self._store.counts)
        # Thousands of workers are of a few kinds.
        workers = {(each.names, each.queues): each for each in await self.workers()}.values()
        store = self._store
        stored = (
            await self._runtime.operator_read(store.queues)
            if isinstance(store, FlowControl)
            else []
        )
        queues = {
            each.name: QueueView(each)
            for each in stored
            if each.paused_until > self._runtime.now()
            or each.override.over(each.declared) != Limits()
        }
        for count in sorted(counts, key=lambda count: (count.queue, count.name)):
            queue = queues.setdefault(count.queue, QueueView(Queue(count.queue)))
            queue.jobs[count.state] += count.jobs
            queue.names.add(count.name)
            waiting = count.state is State.SCHEDULED
            if waiting and not any(worker.takes(count.name, count.queue) for worker in workers):
                queue.names_without_worker.append(count.name)
        oldest = await self._runtime.operator_read(lambda: store.oldest_due(self._runtime.now()))
        for name, queue in queues.items():
            queue.oldest_due_at = oldest.get(name)
        return [queues[name] for name in sorted(queues)]

    async def oldest_transaction(self) -> float | None:
        """Its age in seconds, if the store can tell. Claims slow down while an old one is open."""
        if isinstance(self._store, TransactionAge):
            return await self._runtime.operator_read(self._store.oldest_transaction)
        return None

    async def workers(self) -> list[Worker]:
        workers = await self._runtime.operator_read(
            lambda: self._store.workers(self._runtime.now())
        )
        return sorted(workers, key=lambda worker: worker.id)

    async def error_groups(self, queue: str) -> list[ErrorGroup]:
        return await self._runtime.operator_read(lambda: self._store.error_groups(queue, 1000))

    async def audit(self, before: int, limit: int) -> list[Audit]:
        return await self._runtime.operator_read(lambda: self._store.audit(before, limit))
