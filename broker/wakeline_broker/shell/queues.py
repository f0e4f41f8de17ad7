"""Declaring, limiting and pausing queues."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from wakeline_broker.contract import Audit, FlowControl, Limits, Queue
from wakeline_broker.core.limits import LAST_INSTANT
from wakeline_broker.core.refusal import unsupported
from wakeline_broker.shell.hints import anything_in
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.resends import done_before


class Queues:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def declare(self, declarations: Mapping[str, Limits]) -> None:
        for name, limits in declarations.items():
            await self._declare(name, limits)

    async def pause(self, actor: str, name: str, seconds: float | None) -> Queue:
        until = LAST_INSTANT if seconds is None else self._runtime.now() + seconds
        detail = "" if seconds is None else f"for {seconds:g} s"
        audit = self._runtime.audit(actor, "queue.pause", name, detail)
        return await self._change(name, lambda queue: replace(queue, paused_until=until), audit)

    async def resume(self, actor: str, name: str) -> Queue:
        audit = self._runtime.audit(actor, "queue.resume", name)
        return await self._change(name, lambda queue: replace(queue, paused_until=0.0), audit)

    async def limit(self, actor: str, name: str, override: Limits, clear: bool) -> Queue:
        def change(queue: Queue) -> Queue:
            return replace(queue, override=override if clear else override.over(queue.override))

        detail = ("clear, then " if clear else "") + msgspec.json.encode(override).decode()
        detail = detail.removesuffix(", then {}")
        return await self._change(
            name, change, self._runtime.audit(actor, "queue.limit", name, detail)
        )

    async def _declare(self, name: str, limits: Limits) -> None:
        await self._change(name, lambda queue: replace(queue, declared=limits), None)

    async def _change(
        self, name: str, change: Callable[[Queue], Queue], audit: Audit | None
    ) -> Queue:
        runtime, store = self._runtime, self._runtime.store
        if not isinstance(store, FlowControl):
            raise unsupported("pauses and limits")
        while True:
            [before] = await runtime.guard(store.queues(name)) or [Queue(name)]
            if (after := change(before)) == before or (audit and done_before(audit.action, name)):
                return before
            after = replace(after, revision=before.revision + 1)
            if await runtime.guard(store.save_queue(after, audit)):
                runtime.hints.committed(anything_in([name]))
                return after
