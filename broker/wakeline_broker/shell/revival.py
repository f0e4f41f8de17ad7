"""Brings back the steps that were cancelled because of a job that has since been requeued."""

import asyncio
from contextlib import suppress

from wakeline_broker.contract import Revivals
from wakeline_broker.core import graphs
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing import changes

_STEPS = 1000


async def revive_steps(runtime: Runtime) -> None:
    """The marks are committed, so whatever a fault leaves undone is left to `RevivalTask`."""
    if not isinstance(store := runtime.store, Revivals):
        return
    with suppress(Refusal):
        while True:
            made = await runtime.guard(store.revive(graphs.revive, _STEPS, runtime.now()))
            if made is None:
                return
            changes.announce(runtime, made)


class RevivalTask:
    """Finishes for a broker that stopped midway."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def run(self) -> None:
        while True:
            await revive_steps(self._runtime)
            await asyncio.sleep(5 * self._runtime.poll_interval)
