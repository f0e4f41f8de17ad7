"""Each tick becomes one job, or is recorded as skipped."""

import math

from simulation.checkers.base import Checker, Knowledge, require
from simulation.events import Commit
from wakeline_broker.contract import TERMINAL, Job, Reason, Schedule


class Schedules(Checker):
    follows_store = ("_minted", "_busy_until")

    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._minted: set[float] = set()
        self._busy_until: dict[int, float] = {}

    def see(self, event: object) -> None:
        if not isinstance(event, Commit):
            return
        for _, job, transition in event.moves:
            if job and transition and job.origin and job.origin.schedule_id:
                self._busy_until[job.seq] = self._world.now() if job.state in TERMINAL else math.inf
                if transition.reason is Reason.ENQUEUED and not event.audits:
                    self._mint(job, job.origin.tick, transition.time)
        for before, after in event.schedules:
            if before:
                self._advanced(before, after)

    def _mint(self, job: Job, tick: float, now: float) -> None:
        assert job.origin
        schedule = self._mirror.schedules[job.origin.schedule_id]
        require(tick not in self._minted, f"tick {tick} became a job twice")
        require(tick <= now + 2 * self._world.skew, f"tick {tick} came early")
        require(not schedule.paused, "a paused schedule made a job")
        self._minted.add(tick)
        for other in self._mirror.jobs.values() if schedule.recurrence.no_overlap else ():
            if other.origin and other.origin.schedule_id:
                over = other.seq == job.seq or other.state in TERMINAL
                require(over, f"job {job.seq} overlaps job {other.seq}")

    def _advanced(self, before: Schedule, after: Schedule) -> None:
        assert before.next_tick
        assert after.next_tick
        require(after.next_tick >= before.next_tick, "a schedule's cursor went back")
        ticks = range(int(before.next_tick), int(after.next_tick), int(after.recurrence.every))
        for tick in ticks:
            why = next((run.reason for run in after.skipped if run.first <= tick <= run.last), "")
            require(bool(why) != (tick in self._minted), f"tick {tick} must be a job or skipped")
            busy = max(self._busy_until.values(), default=0) >= tick - self._world.skew
            justified = {
                "paused": before.paused,
                "missed": tick != ticks[-1],
                "overlap": after.recurrence.no_overlap and busy,
            }
            require(not why or justified[why], f"tick {tick} was wrongly skipped as {why}")
