"""Gives the store its moments for housekeeping, whatever else the broker is busy with."""

import asyncio
from contextlib import suppress

from wakeline_broker.contract import Agenda, Upkeep
from wakeline_broker.core import flow
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime


class UpkeepTask:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def run(self) -> None:
        runtime, store = self._runtime, self._runtime.store
        while True:
            await asyncio.sleep(5 * runtime.poll_interval)
            with suppress(Refusal):
                if isinstance(store, Upkeep):
                    await runtime.guard(store.tidy(runtime.now()))
                if isinstance(store, Agenda):
                    await runtime.guard(store.review(flow, runtime.now()))
