"""Which workers get no ordinary work for now, so that a suspect can run alone.

`isolation.py` explains the rules.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from wakeline_broker.contract import Suspects, WorkerLeases
from wakeline_broker.core import isolation


@dataclass
class Turn:
    """One worker's alternation between ordinary work and being kept free for a suspect."""

    rested_at: float
    """From when it may be emptied, or given suspects beside its other jobs."""
    withheld_since: float | None = None
    """Set while it gets no ordinary work."""
    emptying_until: float = 0.0
    seen_at: float = 0.0

    def withhold(self, withheld: bool, now: float) -> bool:
        if withheld and self.withheld_since is None:
            self.withheld_since = now
        elif not withheld and self.withheld_since is not None:
            self.rested_at, self.withheld_since = 2 * now - self.withheld_since, None
        return withheld


class WorkerTurns:
    """Kept for as long as there are suspects."""

    def __init__(self, lease_seconds: float) -> None:
        self._lease = lease_seconds
        self._turns: dict[str, Turn] = {}
        self._emptying: dict[Hashable, str] = {}
        """The one worker of each kind that was last being emptied."""

    def clear(self) -> None:
        self._turns.clear()
        self._emptying.clear()

    def forget_the_gone(self, now: float) -> None:
        """Each crash leaves a worker id behind."""
        gone_by = now - 10 * self._lease
        self._turns = {id: turn for id, turn in self._turns.items() if turn.seen_at > gone_by}

    def is_rested(self, worker_id: str, now: float) -> bool:
        return self._turn(worker_id, now).rested_at <= now

    def release(self, worker_id: str, now: float) -> None:
        turn = self._turn(worker_id, now)
        turn.emptying_until = 0.0
        turn.withhold(False, now)

    def withholds(
        self,
        worker_id: str,
        kind: Hashable,
        holding: WorkerLeases | None,
        wanted: Sequence[Suspects],
        now: float,
    ) -> bool:
        """`wanted` are the suspects that wait for an empty worker of this kind."""
        turn = self._turn(worker_id, now)
        if holding and now < holding.alone_until:
            turn.emptying_until = 0.0
            return turn.withhold(True, now)
        if holding and turn.rested_at <= now:
            worth_it = isolation.worth_emptying(holding, wanted, self._lease, now)
            if worth_it and self._is_next(worker_id, kind, now):
                # Once it is empty, it waits this much longer for a limit to make room.
                turn.emptying_until = now + self._lease
                self._emptying[kind] = worker_id
            else:
                turn.emptying_until = 0.0
        return turn.withhold(bool(wanted) and now < turn.emptying_until, now)

    def _turn(self, worker_id: str, now: float) -> Turn:
        turn = self._turns.setdefault(worker_id, Turn(rested_at=now + self._lease))
        turn.seen_at = now
        return turn

    def _is_next(self, worker_id: str, kind: Hashable, now: float) -> bool:
        chosen = self._emptying.get(kind, worker_id)
        turn = self._turns.get(chosen)
        return chosen == worker_id or turn is None or turn.emptying_until <= now
