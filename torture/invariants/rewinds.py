"""A store that went back in time gives no position again, and says what it lost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from torture.evidence import Evidence


def no_position_names_two_transitions(run: Evidence) -> Iterator[str]:
    withdrawn: dict[str, list[str]] = {}
    for _, position, *transition in run.read("withdrawn"):
        if withdrawn.setdefault(position, transition) != transition:
            yield f"position {position} named {withdrawn[position]}, and then {transition}"
    for position, *transition, _, _ in run.read("feed"):
        if withdrawn.get(position, transition) != transition:
            yield f"position {position} named {withdrawn[position]}, and now names {transition}"


def a_rewind_that_shows_is_told(run: Evidence) -> Iterator[str]:
    """Observers and the operator hear of every lost position that an observer had seen."""
    rewind_of = {position: when for when, position, *_ in run.read("withdrawn")}
    seen = defaultdict(set)
    for position, *_ in run.read("sightings"):
        if position in rewind_of:
            seen[rewind_of[position]].add(int(position))
    notices = [(who, range(int(first), int(last) + 1)) for who, first, last in run.read("notices")]
    for positions in seen.values():
        for audience in ("observer", "operator"):
            told = [lost for who, lost in notices if who == audience]
            if untold := [each for each in positions if not any(each in lost for lost in told)]:
                yield f"no {audience} was told that position {min(untold)} was lost"


def only_what_was_lost_is_called_lost(run: Evidence) -> Iterator[str]:
    for who, first, last in run.read("notices"):
        index = bisect_left(run.positions, int(first))
        if index < len(run.positions) and run.positions[index] <= int(last):
            yield f"an {who} was told that position {run.positions[index]} was lost, and it was not"
    for (job,) in run.read("missing"):
        if not run.was_lost(job):
            yield f"a broker did not find {job}, which no rewind had lost"
