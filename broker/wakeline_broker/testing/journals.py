"""Carries the journal calls of the harness's attempts, and crashes those that the test asks for."""

import threading
from collections import Counter

from wakeline.v1 import journal_pb2 as pb
from wakeline.worker.journal.link import Answered
from wakeline.worker.session.journal_ledger import JournalLedger
from wakeline_broker.testing.attempts import RecordedAttempt
from wakeline_broker.testing.embedded import EmbeddedBroker, ServerCall
from wakeline_broker.testing.records import HarnessError


class Journals:
    """Any thread may call it."""

    def __init__(self, broker: EmbeddedBroker, worker_id: str) -> None:
        self._broker = broker
        self._worker_id = worker_id
        self._lock = threading.Lock()
        self._ledger: JournalLedger[tuple[RecordedAttempt, Answered]] = JournalLedger()
        self._stream: ServerCall | None = None
        self._crashes: Counter[str] = Counter()
        self._crash_always = False
        self._completed: set[tuple[str, int, int]] = set()

    def crash_after(self, entry: str | None) -> None:
        if entry is None:
            self._crash_always = True
        else:
            self._crashes[entry] += 1

    def check_crashed(self) -> None:
        if unmet := min(+self._crashes, default=None):
            raise HarnessError(f"crash_after({unmet!r}) did nothing: no job completed that entry")

    def ask(self, attempt: RecordedAttempt, call: pb.JournalCall, answered: Answered) -> None:
        responses = []
        with self._lock:
            self._stream = self._stream or self._broker.open("Journal")
            self._ledger.add(call, (attempt, answered))
            for calls in self._ledger.take(worker_full=True):
                request = pb.JournalRequest(worker_id=self._worker_id, calls=calls)
                responses += self._broker.send(self._stream, request)
        answers = [answer for response in responses for answer in response.answers]
        if call.HasField("watch") and not call.watch.busy:
            # The clock stands still, so no wait is short. An answer of the broker's comes first.
            answers.append(pb.JournalAnswer(id=call.id, suspend=True))
        self._pass_on(answers)

    def deliver(self) -> None:
        """Passes on the answers that have come since the last call."""
        with self._lock:
            responses = self._broker.poll(self._stream) if self._stream else []
        self._pass_on([answer for response in responses for answer in response.answers])

    def forget(self, token: str) -> None:
        with self._lock:
            self._ledger.forget(token)

    def _pass_on(self, answers: list[pb.JournalAnswer]) -> None:
        for answer in answers:
            with self._lock:
                waiter = self._ledger.answer(answer.id)
                crashes = waiter is not None and self._crashes_at(waiter[0], answer)
            if waiter and crashes:
                waiter[0].crash()
            elif waiter:
                waiter[1](answer)

    def _crashes_at(self, attempt: RecordedAttempt, answer: pb.JournalAnswer) -> bool:
        """An entry may complete while its job is suspended, and then is first seen in a page."""
        for entry in (answer.entry, *answer.journal.entries):
            key = attempt.id, entry.position, entry.attempt
            if entry.state > pb.ENTRY_STATE_WAITING and key not in self._completed:
                self._completed.add(key)
                if self._crashes[entry.name]:
                    self._crashes[entry.name] -= 1
                    return True
                if self._crash_always:
                    return True
        return False
