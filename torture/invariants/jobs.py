"""The store holds the jobs that the enqueuers were promised, and all of them ended."""

from collections.abc import Iterator

from torture.evidence import Evidence


def nothing_crashed_or_stuck(run: Evidence) -> Iterator[str]:
    yield from map(" ".join, run.read("incidents"))
    if not any(run.read("acknowledged")):
        yield "no job was acknowledged, so the run shows nothing"


def no_acknowledged_job_is_lost(run: Evidence) -> Iterator[str]:
    for (job,) in run.read("acknowledged"):
        if job not in run.jobs:
            yield f"{job} was acknowledged, and is not in the store"


def no_job_is_doubled(run: Evidence) -> Iterator[str]:
    sent = sum(int(size) for event, size in run.read("batches") if event == "sent")
    stored = len(run.jobs) - sum(1 for _ in run.read("ticks"))
    if stored > sent:
        yield f"the store has {stored} jobs that no schedule made, and only {sent} were sent"


def every_job_ends_as_it_should(run: Evidence) -> Iterator[str]:
    for job, stored in run.jobs.items():
        if stored.state == "succeeded" or stored.state == stored.name == "cancelled":
            continue
        ends = [step.reason for step in run.lives.get(job, ()) if step.state != "leased"]
        if (stored.name, stored.state, ends[-1:]) == ("doomed", "dead_lettered", ["aborted"]):
            continue
        if stored.state == "cancelled" and job in run.parents and ends[-1:] == ["parent_failed"]:
            continue
        # Faults can take a job's lease twice to make it a suspect, and twice more while it is alone.
        if stored.state != "dead_lettered" or ends[-4:] != ["expired"] * 4:
            yield f"{job}, a {stored.name} job, is {stored.state}"


def cancels_hold(run: Evidence) -> Iterator[str]:
    for job, state, attempt in run.read("cancels"):
        allowed = ("cancelled", "succeeded") if state == "leased" else (state,)
        stored = run.jobs.get(job)
        if not stored or stored.state not in allowed or stored.attempt != int(attempt):
            yield f"{job} was {state} in attempt {attempt} after its cancel, and is now {stored}"
