"""Only a lease's holder adds to a journal, each entry is made once, and replays keep to it."""

from collections import defaultdict

from simulation.checkers.base import Checker, Knowledge, require, seq_of, token_of
from simulation.events import Commit, Given, Heard, Ran
from simulation.system.journals import Entry, Journal
from wakeline.v1.journal_pb2 import JournalRequest
from wakeline_broker.contract import Reason, State


class Entries(Checker):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._asked: set[tuple[str, str]] = set()
        """Each lease, and the names in its calls."""
        self._inherited: dict[str, set[str]] = {}
        self._committed: defaultdict[tuple[int, str, int], list[Entry]] = defaultdict(list)
        """All that each entry has ever been."""

    def see(self, event: object) -> None:
        match event:
            case Heard(_, JournalRequest(calls=calls)):
                self._asked.update((call.token, call.name) for call in calls)
            case Ran(token, name):
                again = name in self._inherited[token]
                require(not again, f"lease {token} ran {name!r}, which was recorded")
            case Given():
                self._given(event)
            case Commit():
                for seq, before, after in event.journals:
                    self._changed(seq, before, after, event.reason_of(seq) is Reason.REQUEUED)
                for was, job, transition in event.moves:
                    if job and transition and transition.reason is Reason.CLAIMED:
                        entries = self._mirror.journal(job.seq).entries
                        self._inherited[token_of(job)] = {each.name for each in entries}
                    elif was and not job:
                        left = self._mirror.journal(was.seq)._replace(items=())
                        require(left == Journal(), f"job {was.seq} is gone, and left {left}")

    def _changed(self, seq: int, before: Journal, after: Journal, requeued: bool) -> None:
        if (job := self._mirror.jobs.get(seq)) is None:
            return
        for entry in after.entries:
            self._committed[seq, entry.name, entry.number].append(entry)
        if requeued:
            self._requeued(seq, before, after)
            return
        for entry in before.entries:
            kept = entry in after.entries or entry.state == "waiting"
            require(kept, f"job {seq} changed or lost {entry}")
        for entry in after.entries:
            if entry in before.entries:
                continue
            is_new = all(each.position != entry.position for each in before.entries)
            # Time ends a receive, and subjobs a gather. All else takes a call.
            if is_new or (entry.kind, entry.state) == ("receive", "done"):
                token = token_of(job)
                held = job.state is State.LEASED and (token, entry.name) in self._asked
                own = entry.kind != "record" or entry.value in (token, None)
                current = not is_new or entry.attempt == job.attempt
                require(held and own and current, f"a stale lease of job {seq} wrote {entry}")

    def _requeued(self, seq: int, before: Journal, after: Journal) -> None:
        """It keeps what succeeded, unless the handler went on from a failure to undo that."""
        if not after.entries and any(entry.after_failure for entry in before.entries):
            return
        for entry in before.entries:
            lost = entry.state == "done" and entry.kind != "gather" and entry not in after.entries
            require(not lost, f"the requeue of job {seq} lost {entry}")

    def _given(self, given: Given) -> None:
        world, fits = self._world, False
        for entry in self._committed[seq_of(given.token), given.name, given.number]:
            if entry.kind == "sleep":
                fits |= (entry.until or 0) <= world.now() + world.skew + 1e-3
            elif entry.state == given.state:
                fits |= entry.kind in ("gather", "spawn") or entry.value == given.value
        require(fits, f"{given} is not what the journal says")
