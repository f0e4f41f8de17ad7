"""Jobs that kill their worker are dead-lettered, and take no healthy job with them."""

from collections import defaultdict
from collections.abc import Iterator

from torture.declared import LEASE, LONGEST_ATTEMPT, POISON
from torture.evidence import Evidence

_STRIKES = 2


def poison_jobs_are_dead_lettered(run: Evidence) -> Iterator[str]:
    for job, stored in run.jobs.items():
        if stored.name == POISON and stored.state != "dead_lettered":
            yield f"{job} kills its worker, and is {stored.state}"


def only_expiries_in_isolation_dead_letter_a_job(run: Evidence) -> Iterator[str]:
    """Those of a healthy job must also be the work of injected faults."""
    victims = {
        job
        for job, life in run.lives.items()
        if any((step.state, step.reason) == ("dead_lettered", "expired") for step in life)
    }
    held = defaultdict(list)
    for job, attempt, worker, start, end in run.read("expiries"):
        held[worker].append((job, attempt, float(start), float(end)))
    alone = defaultdict(list)
    for leases in held.values():
        for job, attempt, claimed, expired in leases:
            if job in victims and not any(
                other != job and since < expired and claimed < until
                for other, _, since, until in leases
            ):
                alone[job].append(attempt)
    starts = {(job, attempt): float(when) for job, attempt, when in run.read("starts")}
    faults = [(float(a), float(b)) for name, a, b in run.read("faults") if name != POISON]
    for job in victims & run.jobs.keys():
        if len(alone[job]) < _STRIKES:
            yield f"{job} was dead-lettered, though only {len(alone[job])} expiries found it alone"
        elif run.jobs[job].name != POISON:
            hits = sum(_was_hit(starts.get((job, attempt)), faults) for attempt in alone[job])
            if hits < _STRIKES:
                yield f"{job} was dead-lettered, though only {hits} faults hit it in isolation"


def _was_hit(began: float | None, faults: list[tuple[float, float]]) -> bool:
    """An attempt that never began was lost on its way to the worker."""
    if began is None:
        return bool(faults)
    return any(a < began + LONGEST_ATTEMPT + LEASE and began - LEASE < b for a, b in faults)
