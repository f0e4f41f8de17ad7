"""No transition is missing or out of order, in the store or at the observer."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from torture.evidence import BIRTHS, NOTICE, Evidence, Step

_NEVER = 2**63 - 1


def the_feed_tells_each_life_whole(run: Evidence) -> Iterator[str]:
    for job in run.jobs.keys() ^ run.lives.keys():
        yield f"{job} is in only one of the store's jobs and its feed"
    for job, life in run.lives.items():
        stored, last = run.jobs.get(job), life[-1]
        if not _is_possible(tuple(life)):
            yield f"{job} has an impossible life: {life}"
        elif stored and (stored.state, stored.attempt) != (last.state, last.attempt):
            yield f"{job} is {stored}, and its last transition is {last}"


@cache
def _is_possible(life: tuple[Step, ...]) -> bool:
    return life[0] in BIRTHS and all(_follows(*p) for p in pairwise(life))


def _follows(before: Step, after: Step) -> bool:
    if before.state == "awaiting_parent":
        return after in (("scheduled", 0, "released"), ("cancelled", 0, "parent_failed"))
    if before.state == "scheduled":
        moves = (("leased", before.attempt + 1), ("cancelled", before.attempt))
        return (after.state, after.attempt) in moves
    if before.state in ("dead_lettered", "cancelled"):
        return after == ("scheduled", before.attempt, "requeued")
    return before.state == "leased" and after.state != "leased" and after.attempt == before.attempt


def observers_see_the_feed_in_order(run: Evidence) -> Iterator[str]:
    """Repeats are allowed, so it is the first sightings that must be in order."""
    positions, feed, notices = run.positions, array("q"), set()
    for index, line in enumerate(run.read("feed")):
        if int(line[6]) != index + 1 or (index and positions[index] <= positions[index - 1]):
            yield f"transition {index + 1} of the feed has ordinal {line[6]}, at {line[0]}"
            return
        feed.append(hash(tuple(line[:5])))
        if line[4] == NOTICE:
            notices.add(positions[index])
    withdrawn = {tuple(line[1:]) for line in run.read("withdrawn")}
    first_seen = array("q", [_NEVER]) * len(feed)
    for line in run.read("sightings"):
        index, seen = bisect_left(positions, int(line[0])), tuple(line[:5])
        if index < len(feed) and feed[index] == hash(seen):
            first_seen[index] = min(first_seen[index], int(line[5]))
        elif seen not in withdrawn:
            yield f"an observer saw {seen}, which is not in the feed, and which no rewind lost"
    latest = 0
    for position, when in zip(positions, first_seen, strict=True):
        if position in notices:
            continue
        if when == _NEVER:
            yield f"no observer saw position {position}"
            continue
        if when < latest:
            yield f"position {position} was first seen before the one ahead of it"
        latest = when
