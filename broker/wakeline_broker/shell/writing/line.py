"""A line of requests for the store, bounded by bytes.

A few requests are served at a time, so that each is soon written. Behind them, more wait with
their bytes kept. The rest wait outside, without their bytes, until there is room: they are then
turned away, and the room is saved for the caller's next try. Whoever came first goes first, however
often it has had to come back.
"""

import asyncio
import heapq
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import count

# Longer than any pause that an SDK or a relay makes between tries.
_AWAY_SECONDS = 6.0


class Stage(IntEnum):
    OUTSIDE = auto()
    KEPT = auto()
    SERVED = auto()
    EXPECTED = auto()
    """Turned away, with room saved for it."""
    GONE = auto()


@dataclass(slots=True)
class Place:
    ticket: int
    key: Hashable
    size: int
    stage: Stage = Stage.GONE
    on_move: Callable[[], None] = lambda: None
    """Called when its turn has come, or room has been saved for it."""

    def __lt__(self, other: "Place") -> bool:
        return self.ticket < other.ticket


class RequestLine:
    """It serves requests until they pass `serves` bytes, and keeps up to `keeps` bytes more."""

    def __init__(self, serves: int, keeps: int) -> None:
        self._serves = serves
        self._keeps = keeps
        self._tickets = count()
        self._kept: list[Place] = []
        self._outside: list[Place] = []
        self._away: dict[Hashable, Place] = {}
        self.bytes = dict.fromkeys(Stage, 0)

    def join(self, key: Hashable, size: int) -> Place:
        """`key` tells a request that has come back."""
        if not self._away and self.bytes[Stage.SERVED] < self._serves:
            self.bytes[Stage.SERVED] += size
            return Place(next(self._tickets), key, size, Stage.SERVED)
        before = self._away.pop(key, None)
        place = Place(before.ticket if before else next(self._tickets), key, size)
        expected = before is not None and before.stage is Stage.EXPECTED
        if before:
            self._move(before, Stage.GONE)
        # Those who are expected may never come, and the store must not stand idle for them.
        running_low = self.bytes[Stage.KEPT] < self._keeps / 4
        if self.bytes[Stage.SERVED] < self._serves:
            self._move(place, Stage.SERVED)
        elif self._fits(size, saved=not (expected or running_low)) and (
            expected or running_low or not self.bytes[Stage.OUTSIDE]
        ):
            self._move(place, Stage.KEPT)
            heapq.heappush(self._kept, place)
        else:
            self._move(place, Stage.OUTSIDE)
            heapq.heappush(self._outside, place)
        if before:
            self._advance()
        return place

    def turn_away(self, place: Place) -> None:
        """It has waited as long as it can. Room that it had stays its own."""
        if place.stage is Stage.KEPT:
            self._remember(place, Stage.EXPECTED)

    def leave(self, place: Place) -> None:
        if place.stage is Stage.SERVED:
            self._move(place, Stage.GONE)
        elif place.stage in (Stage.KEPT, Stage.OUTSIDE):
            self._remember(place, Stage.GONE)
        if self._kept or self._outside:
            self._advance()

    def _advance(self) -> None:
        while self.bytes[Stage.SERVED] < self._serves and (place := _first(self._kept, Stage.KEPT)):
            self._move(place, Stage.SERVED)
            place.on_move()
        while (place := _first(self._outside, Stage.OUTSIDE)) and self._fits(place.size):
            self._remember(place, Stage.EXPECTED)
            place.on_move()

    def _fits(self, size: int, *, saved: bool = True) -> bool:
        taken = self.bytes[Stage.KEPT] + (self.bytes[Stage.EXPECTED] if saved else 0)
        return taken + size <= self._keeps

    def _remember(self, place: Place, stage: Stage) -> None:
        self._move(place, stage)
        self._away[place.key] = place
        asyncio.get_running_loop().call_later(_AWAY_SECONDS, self._forget, place)

    def _forget(self, place: Place) -> None:
        if self._away.get(place.key) is place:
            del self._away[place.key]
        self._move(place, Stage.GONE)
        self._advance()

    def _move(self, place: Place, stage: Stage) -> None:
        self.bytes[place.stage] -= place.size
        self.bytes[stage] += place.size
        place.stage = stage


def _first(places: list[Place], stage: Stage) -> Place | None:
    """The oldest in a heap that is still at this stage."""
    while places and places[0].stage is not stage:
        heapq.heappop(places)
    return places[0] if places else None
