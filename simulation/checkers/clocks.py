"""Whatever the date does, leases and schedules keep their pace in true time.

The other checkers allow for how far the brokers' time is off, and after a jump that may be hours.
"""

import asyncio
import math

from simulation.checkers.base import Knowledge, Rewindable, host_of, token_of
from simulation.events import Commit, Exited
from simulation.world import LEASE, POLL
from wakeline_broker.contract import Reason, State

# A broker's time may run a tenth slow, and be a third of a lease and two looks ahead after a start.
_SLOW = 1 / 0.9
_AHEAD = 2 * LEASE / 3


class Clocks(Rewindable):
    follows_store = ("_renewed_at", "_lasts_until")

    def __init__(self, known: Knowledge) -> None:
        self._world = known.world
        self._mirror = known.mirror
        self._renewed_at: dict[int, float] = {}
        self._lasts_until: dict[int, float] = {}
        self._ticked_at: dict[str, float] = {}
        self._gone: set[str] = set()

    def see(self, event: object) -> None:
        world = self._world
        self.keep_pace(event)
        if isinstance(event, Exited):
            self._gone.add(event.worker)
        if not isinstance(event, Commit):
            return
        for before, after, transition in event.moves:
            if after and after.expires_at and after.expires_at != (before and before.expires_at):
                self._renewed_at[after.seq] = world.now()
                time = world.times.get(event.broker, lambda: math.inf)()
                self._lasts_until[after.seq] = world.now() + after.expires_at - time
            elif before and transition and transition.reason is Reason.EXPIRED:
                since = self._renewed_at[before.seq] - 1 - world.clock_error
                excused = world.quiet_since(host_of(before.worker_id)) >= since
                if not (excused or before.worker_id in self._gone):
                    world.fail(f"clocks: the healthy lease {token_of(before)} expired")
                # Jumps of up to a third of a lease are too small to count as an outage.
                if world.now() < self._lasts_until[before.seq] - 2 * LEASE / 3:
                    world.fail(f"clocks: lease {token_of(before)} was cut short")
        for earlier, schedule in event.schedules:
            if not earlier or earlier.next_tick != schedule.next_tick or earlier.paused:
                self._ticked_at[schedule.recurrence.id] = world.now()

    async def watch(self) -> None:
        world = self._world
        while True:
            await asyncio.sleep(1)
            settled = max(world.quiet_since(""), world.jumped_at) + POLL
            slack = _AHEAD + POLL + 2 * world.clock_error
            for job in self._mirror.jobs.values():
                if job.state is State.LEASED:
                    since = max(self._renewed_at[job.seq], settled)
                    if world.now() > since + LEASE * _SLOW + slack:
                        world.fail(f"clocks: lease {token_of(job)} outlives its last renewal")
            for name, schedule in self._mirror.schedules.items():
                since = max(self._ticked_at[name], settled)
                late = world.now() > since + schedule.recurrence.every * _SLOW + slack
                if late and not schedule.paused:
                    world.fail(f"clocks: schedule {name} has stopped")
