"""Takes back the leases of workers that have gone quiet."""

import asyncio
from contextlib import suppress

from wakeline_broker.core import machine
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell import changes
from wakeline_broker.shell.runtime import Runtime

_BATCH = 1000


class Expiry:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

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
            if not runtime.health.steady():
                return 0
            lease = runtime.lease_seconds
            lapses = [machine.expire(job, lease, now, runtime.chance()) for job in jobs]
            return sum(await changes.apply(runtime, lapses, now))
