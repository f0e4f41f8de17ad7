"""A signal is stored once, and received once and in order. A receive gets one, or times out."""

from simulation.checkers.base import Checker, Knowledge, require
from simulation.events import Commit, Heard, Rewound, Said
from simulation.system.journals import Entry, Journal, Signal
from wakeline.v1.journal_pb2 import SendSignalRequest, SendSignalResponse
from wakeline_broker.contract import TERMINAL


class Signals(Checker):
    follows_store = ("_stored",)

    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self._sending: dict[int, str] = {}
        self._stored: set[str] = set()

    def see(self, event: object) -> None:
        match event:
            case Heard(call, SendSignalRequest(id=signal)):
                self._sending[call] = signal
            case Rewound():
                self._sending.clear()
            case Said(call, SendSignalResponse()) if call in self._sending:
                signal = self._sending[call]
                require(signal in self._stored, f"signal {signal} was acknowledged, but not stored")
            case Commit():
                for seq, before, after in event.journals:
                    if seq in self._mirror.jobs:
                        self._sent(seq, before, after)
                        self._received(seq, before, after)

    def _sent(self, seq: int, before: Journal, after: Journal) -> None:
        kept = [each.value for each in after.signals[: len(before.signals)]]
        require(kept == [each.value for each in before.signals], f"job {seq} lost a signal")
        for signal in after.signals[len(before.signals) :]:
            require(_id(signal) not in self._stored, f"signal {_id(signal)} was stored twice")
            require(self._mirror.jobs[seq].state not in TERMINAL, f"ended job {seq} got a signal")
            self._stored.add(_id(signal))

    def _received(self, seq: int, before: Journal, after: Journal) -> None:
        ended = [e for e in after.entries if e.kind == "receive" and e not in before.entries]
        was_received = [each.value for each in before.signals if each.received]
        taken = [s.value for s in after.signals if s.received and s.value not in was_received]
        held = [entry.value for entry in ended if entry.state == "done"]
        for entry in ended:
            if entry.state == "failed":
                require(taken == held, f"job {seq} received {taken}, and timed out too")
                self._timed_out(seq, entry, after)
        require(taken == held, f"job {seq} took the signals {taken}, but its entries got {held}")
        pending = [each.is_pending for each in after.signals]
        require(pending == sorted(pending), f"job {seq} passed over a signal")
        for signal in after.signals:
            fits = isinstance(signal.value, str)
            wrong = signal.set_aside if fits else signal.received
            require(not wrong, f"job {seq} misjudged {signal}")

    def _timed_out(self, seq: int, entry: Entry, journal: Journal) -> None:
        latest = self._world.now() + self._world.skew + 1e-3
        assert entry.until is not None
        require(entry.until <= latest, f"a receive of job {seq} timed out early")
        for signal in journal.pending(entry.name)[:1]:
            require(signal.sent_at > entry.until, f"job {seq} timed out, though it had {signal}")


def _id(signal: Signal) -> str:
    return signal.value if isinstance(signal.value, str) else str(signal.value[0])
