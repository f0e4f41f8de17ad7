"""Journals, signals, subjobs and live output.

The store must agree with itself for every job. What clients saw is held against it too, except
for a job whose journal, signals or output a rewind set back.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from torture.declared import DURABLE, INTERRUPTED, ITEMS, NO_VALUE, SUBJOBS
from torture.evidence import Evidence, Step


def no_wake_up_is_lost(run: Evidence) -> Iterator[str]:
    """Whatever a job waits for has come by the end of the run."""
    for job, life in run.lives.items():
        if life[-1].reason == "suspended":
            yield f"{job} suspended in attempt {life[-1].attempt}, and never woke"


def no_entry_is_stale_or_made_again(run: Evidence) -> Iterator[str]:
    """If a function ran after the attempt that is recorded, that one was too late, or ignored."""
    for job, name, attempt in run.read("functions"):
        entry = run.entries.get((job, name, 0))
        excused = job in run.set_back or run.undone_at(job, Step("leased", int(attempt), "claimed"))
        if entry and not excused and int(attempt) > entry.attempt:
            yield f"{name} of {job} ran in attempt {attempt}, and is recorded from {entry.attempt}"
    for (job, name, _), entry in run.entries.items():
        if entry.kind == "record" and not entry.value.startswith(f"{entry.attempt}/"):
            yield f"attempt {entry.attempt} of {job} recorded {entry.value} as {name}"


def handlers_are_given_what_is_recorded(run: Evidence) -> Iterator[str]:
    for job, name, number, value in run.read("answers"):
        entry = run.entries.get((job, name, int(number)))
        if job not in run.set_back and value != (entry and entry.value):
            yield f"{job} was given {value} for {name}, and its journal has {entry}"


def no_subjob_is_doubled_or_missing(run: Evidence) -> Iterator[str]:
    made = Counter(run.owners.values())
    wanted = {(job, name): SUBJOBS[name] for job, name, _ in run.entries if name in SUBJOBS}
    for job, name in made.keys() | wanted.keys():
        if made[job, name] != wanted.get((job, name), 0):
            yield f"{name} of {job} has {made[job, name]} subjobs, not {wanted.get((job, name), 0)}"


def each_signal_is_kept_or_received_once_in_order(run: Evidence) -> Iterator[str]:
    """A receive that timed out holds no signal, so one that it took as well is left over here."""
    taken: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    stored, held = defaultdict(list), defaultdict(list)
    for job, name, value, received in run.read("signals"):
        stored[job, name].append(value)
        taken[job, name] += [value] * int(received)
    for (job, name, _), entry in sorted(run.entries.items()):
        if entry.kind == "receive" and entry.state == "done":
            held[job, name].append(entry.value)
    for job, name in stored.keys() | held.keys():
        sent, got = stored[job, name], held[job, name]
        if not got == taken[job, name] == sent[: len(got)] or len(set(sent)) < len(sent):
            yield f"{job} was sent {sent} as {name}, took {taken[job, name]}, and holds {got}"
    for job, name, value in run.read("sends"):
        if job not in run.set_back and value not in stored[job, name]:
            yield f"signal {value} to {job} was acknowledged, and is not in the store"
    for (job, name, _), entry in run.entries.items():
        if entry.kind == "receive" and entry.state == "failed" and entry.value != NO_VALUE:
            yield f"{name} of {job} timed out, and holds {entry.value}"


def output_has_no_gaps(run: Evidence) -> Iterator[str]:
    """A job emits 1, 2, 3 and so on. It goes back only at an item that says so.

    An item that a rewind lost stays lost if its attempt went on to suspend.
    """
    for job, items in run.items.items():
        last = 0
        for place, (position, value, restarted) in enumerate(items, 1):
            follows = value == last + 1 or (restarted and value <= last)
            if position != place or not (follows or job in run.set_back):
                yield f"the output of {job} is {items}"
                break
            last = value
    for job, stored in run.jobs.items():
        if stored.name in (DURABLE, INTERRUPTED) and stored.state == "succeeded":
            values = [item.value for item in run.items.get(job, ())]
            if values[-1:] != [ITEMS] and job not in run.set_back:
                yield f"{job} succeeded, and its output is only {values}"


def readers_see_the_output_whole(run: Evidence) -> Iterator[str]:
    """One that was killed saw only its start, as did one that saw an end which a rewind undid."""
    seen = defaultdict(list)
    for job, reader, *item in run.read("readings"):
        seen[job, reader].append(tuple(map(int, item)))
    finished = {(job, reader) for job, reader in run.read("readers")}
    for job, reader in seen.keys() | finished:
        items, stored = seen[job, reader], run.items.get(job, [])
        whole = (job, reader) in finished and job not in run.undone
        wanted = stored if whole else stored[: len(items)]
        if items != wanted and job not in run.set_back:
            yield f"a reader of {job} saw {items}, and the store has {stored}"
