"""What every part of the shell works with."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from wakeline_broker.contract import Audit, Store
from wakeline_broker.shell.clock import Clock
from wakeline_broker.shell.health import Health
from wakeline_broker.shell.hints import Hints
from wakeline_broker.shell.stats import Stats
from wakeline_broker.shell.wakeup import Wakeup
from wakeline_broker.shell.writing.intake import Intake
from wakeline_broker.shell.writing.resends import Resends, with_sending

T = TypeVar("T")


@dataclass(frozen=True)
class Timing:
    lease: float = 30.0
    poll_interval: float = 1.0


class Runtime:
    def __init__(self, store: Store, timing: Timing, clock: Clock, rng: random.Random) -> None:
        self.store = store
        self.lease_seconds = timing.lease
        self.poll_interval = timing.poll_interval
        self.clock = clock
        self.now = clock.now
        self.chance = rng.random
        self.health = Health(store, clock, timing.lease)
        self.guard = self.health.guard
        self.intake = Intake(self.health, clock)
        self.resends = Resends(store, self.health, clock)
        self.hints = Hints()
        self.stats = Stats()
        self.parent_ended = Wakeup()
        self._operator_reads = asyncio.Semaphore(2)
        self._transfers = {writing: asyncio.Semaphore(3) for writing in (False, True)}

    async def operator_read(self, read: Callable[[], Awaitable[T]]) -> T:
        """Guard an operator's read. Few run at once, so that jobs always find a connection."""
        async with self._operator_reads:
            return await self.health.guard_read(read())

    async def transfer(self, call: Callable[[], Awaitable[T]], *, writing: bool = False) -> T:
        """Guard a call that carries payloads or outputs for one caller.

        Few run at once, so that heartbeats never wait behind a crowd of them for a connection.
        """
        slots = self._transfers[writing]

        async def run() -> T:
            try:
                return await self.guard(call())
            finally:
                slots.release()

        await slots.acquire()
        return await self.health.finish(run())

    def audit(self, actor: str, action: str, target: str, detail: str = "") -> Audit:
        return with_sending(Audit(self.now(), actor, action, target, detail))
