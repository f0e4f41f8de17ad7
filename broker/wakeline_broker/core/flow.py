"""Flow control: how many of a queue's jobs may start, and whose turn it is.

This module is the `FlowRules` that a store consults during a claim. The PostgreSQL store has the
same rules in `61_claim_limits.sql` and `61_claim_turns.sql`, so change those with it.
"""

import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wakeline_broker.contract import (
    Deal,
    KeyMeter,
    KeySpending,
    Lane,
    Limits,
    Meter,
    Queue,
    Rate,
    Standing,
    Waiting,
)

_ROUNDING = 1e-6
_UNLIMITED = Standing()


def allowance(queue: Queue, meter: Meter, running: int, now: float) -> tuple[float, float | None]:
    limits = queue.limits
    if queue.paused_until > now:
        return 0, queue.paused_until
    room = limits.concurrency - running if limits.concurrency else math.inf
    if room <= 0:
        return 0, None
    if not limits.rate:
        return room, now
    tokens = _tokens(limits.rate, meter, now)
    if limited_until := _limited_until(limits.rate, tokens, _counted_to(meter, now), now):
        return 0, limited_until
    return min(room, math.floor(tokens + _ROUNDING)), now


def spend(queue: Queue, meter: Meter, started: int, now: float) -> Meter:
    rate = queue.limits.rate
    if not rate or not started:
        return meter
    tokens = _tokens(rate, meter, now) - started
    return replace(meter, tokens=tokens, tokens_at=_counted_to(meter, now))


def key_allowance(rate: Rate | None, meter: KeyMeter, now: float) -> float:
    """How many of a key's jobs its snooze and its rate allow to start."""
    if meter.snoozed_until > now:
        return 0
    return math.floor(_tokens(rate, meter, now) + _ROUNDING) if rate else math.inf


def key_room(limits: Limits, standing: Standing, meter: KeyMeter, now: float) -> float:
    """How many of a key's due jobs `deal` would start, given enough slots."""
    if limits.ordered and not (
        standing.head and standing.head_lane and standing.head.due_at <= now
    ):
        return 0
    return max(0, min(_room(standing, limits), key_allowance(limits.rate_per_key, meter, now)))


def _spend_in_key(key: str, rate: Rate, meter: KeyMeter, started: int, now: float) -> KeySpending:
    tokens, at = _tokens(rate, meter, now) - started, _counted_to(meter, now)
    full_at = at + (rate.capacity - tokens) / rate.speed
    return KeySpending(key, tokens, at, _limited_until(rate, tokens, at, now), full_at)


def _tokens(rate: Rate, meter: Meter | KeyMeter, now: float) -> float:
    if meter.tokens_at is None:
        return rate.capacity
    return min(rate.capacity, meter.tokens + max(0.0, now - meter.tokens_at) * rate.speed)


def _counted_to(meter: Meter | KeyMeter, now: float) -> float:
    """Another broker's clock may be ahead, and no stretch of time may be credited twice."""
    return max(now, meter.tokens_at or now)


def _limited_until(rate: Rate, tokens: float, tokens_at: float, now: float) -> float:
    """When the next token comes, or 0 if there is one."""
    if tokens + _ROUNDING >= 1:
        return 0.0
    # The wait can be shorter than an instant's precision, but it is never nothing.
    return max(tokens_at + (1 - tokens) / rate.speed, math.nextafter(now, math.inf))


def deal(
    lanes: Sequence[Lane],
    standings: Mapping[str, Standing],
    limits: Limits,
    meter: Meter,
    *,
    wanted: int,
    depth: int,
    max_bytes: int,
    now: float,
) -> Deal:
    """The lanes are the caller's to give up: they come back changed, as `parked` or `emptied`."""
    keys: dict[str, list[Lane]] = {}
    for lane in sorted(lanes, key=lambda lane: _place_in_line(lane, now)):
        keys.setdefault(lane.key, []).append(lane)
    rooms = {k: _room(standings.get(k, _UNLIMITED), limits) if k else math.inf for k in keys}
    if limits.ordered:
        for key in keys.keys() - {""}:
            _keep_order(keys[key], standings[key])
    rate, meters = limits.rate_per_key, {lane.key: lane.key_meter for lane in lanes if lane.key}
    allowed = {key: key_allowance(rate, each, now) for key, each in meters.items()}
    spent = dict.fromkeys(keys, 0)

    seqs: list[int] = []
    turns: dict[str, int] = {}
    for taken in range(depth):
        for key, own in keys.items():
            if len(seqs) == wanted or max_bytes <= 0:
                break
            if rooms[key] > 0 and taken < allowed.get(key, depth) and (job := _take(own, now)):
                seqs.append(job.seq)
                max_bytes -= job.size
                rooms[key] -= 1
                spent[key] += not job.resumes
                turns[key] = meter.turn + len(seqs)

    held_until = {key: each.snoozed_until for key, each in meters.items()}
    spendings = []
    if rate:
        for key, each in meters.items():
            spending = _spend_in_key(key, rate, each, spent[key], now)
            held_until[key] = max(held_until[key], spending.limited_until)
            if spent[key]:
                spendings.append(spending)

    turn_time = meter.turn_time(now)
    parked, emptied = [], []
    for lane in lanes:
        if not lane.key:
            continue
        if not lane.jobs:
            emptied.append(lane)
            continue
        if lane.key in turns:
            lane.turn_at, lane.turn = turn_time, turns[lane.key]
        lane.woken_at = max(lane.jobs[0].due_at, held_until[lane.key])
        lane.turn_at = max(lane.turn_at, lane.woken_at)
        lane.blocked = lane.blocked or rooms[lane.key] <= 0
        parked.append(lane)
    if "" in turns:
        meter = replace(meter, unkeyed_turn_at=turn_time, unkeyed_turn=turns[""])
    if seqs:
        meter = replace(meter, turn=meter.turn + len(seqs), dealt_at=turn_time)
    return Deal(seqs, parked, emptied, meter, spendings)


def _place_in_line(lane: Lane, now: float) -> tuple[bool, float, int, int]:
    """A lane that is not due gains its key nothing, however early its turn."""
    return min(lane.turn_at, lane.woken_at) > now, lane.turn_at, lane.turn, lane.first_seq


def _room(standing: Standing, limits: Limits) -> float:
    limit = 1 if limits.ordered else limits.per_key
    return limit - standing.running if limit else math.inf


def _keep_order(lanes: Sequence[Lane], standing: Standing) -> None:
    """Put the key's oldest job at the front of its lane, and block the other lanes."""
    for lane in lanes:
        if standing.head and standing.head_lane == (lane.name, lane.priority):
            lane.jobs = [standing.head, *(j for j in lane.jobs if j.seq != standing.head.seq)]
        else:
            lane.blocked = True


def _take(lanes: Sequence[Lane], now: float) -> Waiting | None:
    """Remove and return a key's first due job."""
    first: list[Waiting] | None = None
    for lane in lanes:
        jobs = lane.jobs
        if lane.blocked or not jobs or jobs[0].due_at > now:
            continue
        if first is None or (jobs[0].due_at, jobs[0].seq) < (first[0].due_at, first[0].seq):
            first = jobs
    return first.pop(0) if first else None
