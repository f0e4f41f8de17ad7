"""Waiting for many jobs at once, and reading how they ended."""

from collections.abc import Sequence
from typing import NamedTuple

from wakeline_broker.access import Permission
from wakeline_broker.contract import TERMINAL, Content, Job, Result, State
from wakeline_broker.core import limits
from wakeline_broker.operations import redaction, scope
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_LONGEST_WATCH = 30.0
# Each may have a long traceback.
_MOST_UNSUCCESSFUL = 250


class Watched(NamedTuple):
    """Jobs are given by their indexes among the ids."""

    ended: list[tuple[int, Content | Job]]
    """With its output or, if it did not succeed, as a whole."""
    absent: list[int]
    more: bool
    """Others have ended too, and were left out."""


@needs(Permission.VIEW, Permission.ENQUEUE)
async def watch_jobs(caller: Caller, job_ids: Sequence[str], seconds: float) -> Watched:
    """Answers once one of these jobs has ended or is not found, or the time is up."""
    limits.batch("ids", job_ids, limits.WATCHED)
    ids = list(dict.fromkeys(limits.job_id("ids", each) for each in job_ids))
    seconds = min(limits.duration("wait_seconds", seconds), _LONGEST_WATCH)
    found = await _read(caller, ids)
    results = list(found.values())
    waits = seconds and len(found) == len(ids) and not any(each.state for each in results)
    if waits and await caller.broker.results.any_ends(results, seconds):
        found = await _read(caller, ids)
    unsuccessful = await _unsuccessful(caller, [found[id] for id in ids if id in found])
    ended: list[tuple[int, Content | Job]] = []
    absent, more = [], False
    for index, id in enumerate(job_ids):
        if (result := found.get(id)) is None:
            absent.append(index)
        elif ending := redaction.content(caller, result.output) or unsuccessful.get(result.id):
            ended.append((index, ending))
        elif result.state:
            more = True
    return Watched(ended, absent, more)


async def _read(caller: Caller, ids: list[str]) -> dict[str, Result]:
    """By the id that was asked for, which may be one that a job keeps besides its own."""
    read = caller.broker.results.read
    found = {result.id: result for result in await read(ids)}
    if missing := [id for id in ids if id not in found]:
        await scope.require_jobs(caller, "ids", missing)
        if real := await scope.real_ids(caller, missing):
            own = {result.id: result for result in await read(list(dict.fromkeys(real.values())))}
            found |= {id: own[real_id] for id, real_id in real.items() if real_id in own}
    if caller.limited:
        for id, result in found.items():
            if not caller.principal.reaches(result.queue):
                raise caller.principal.beyond(f"job {id}")
    return found


async def _unsuccessful(caller: Caller, results: list[Result]) -> dict[str, Job]:
    seqs = [each.seq for each in results if each.state and each.state is not State.SUCCEEDED]
    if not seqs:
        return {}
    jobs = await caller.runtime.transfer(lambda: caller.store.load(seqs=seqs[:_MOST_UNSUCCESSFUL]))
    # One may have been requeued since, and may even have succeeded.
    still = [job for job in jobs if job.state in TERMINAL and job.state is not State.SUCCEEDED]
    return {job.id: job for job in await redaction.failures(caller, still)}
