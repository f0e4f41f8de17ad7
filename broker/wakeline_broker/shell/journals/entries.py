"""Writes entries and signals, many callers' in one commit."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from wakeline_broker.contract import (
    Declined,
    EntryAnswer,
    EntryCall,
    EntryKind,
    Fence,
    JournalPage,
    Journals,
    NewSignal,
    Signal,
    Signalled,
)
from wakeline_broker.core import journals
from wakeline_broker.core.refusal import unsupported
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit


class JournalWriter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store if isinstance(runtime.store, Journals) else None
        self._entries = GroupCommit(runtime.health, self._write)
        self._signals = GroupCommit(runtime.health, self._send)
        self.on_signal: list[Callable[[int, Signal], None]] = []
        """Each is called with every signal that this broker commits, and its job's seq."""

    @property
    def supported(self) -> bool:
        return self._store is not None

    @property
    def store(self) -> Journals:
        """Refuses a store without the capability."""
        if self._store is None:
            raise unsupported("journals and signals")
        return self._store

    async def write(self, call: EntryCall) -> EntryAnswer | Declined:
        [answer] = await self._entries.submit([call], call.entry.size)
        if call.entry.kind is EntryKind.SLEEP and isinstance(answer, EntryAnswer):
            return replace(answer, entry=answer.entry.at(self._runtime.now()))
        return answer

    async def send(self, signal: NewSignal) -> Signalled | Declined:
        if signal.audit:  # Its commit fails if another copy of the request wins, so it goes alone.
            [sent] = await self._send([signal])
        else:
            [sent] = await self._signals.submit([signal], len(signal.value.data))
        return sent

    async def read(self, fence: Fence, after: int) -> JournalPage | None:
        runtime, read = self._runtime, self.store.read_journal
        page = await runtime.transfer(
            lambda: read(fence, after, journals.PAGE, journals.PAGE_BYTES)
        )
        now = runtime.now()
        return page and replace(page, entries=[each.at(now) for each in page.entries])

    async def _write(self, calls: list[EntryCall]) -> list[EntryAnswer | Declined]:
        runtime = self._runtime
        return await runtime.guard(self.store.write_entries(calls, journals.LIMITS, runtime.now()))

    async def _send(self, signals: list[NewSignal]) -> list[Signalled | Declined]:
        runtime, now = self._runtime, self._runtime.now()
        sent = await runtime.guard(self.store.send_signals(signals, journals.LIMITS, now))
        for new, job in zip(signals, sent, strict=True):
            if isinstance(job, Signalled) and job.position:
                for listener in self.on_signal:
                    listener(job.seq, Signal(job.position, new.name, new.value, now))
        announce_news(runtime, [each for each in sent if isinstance(each, Signalled)], now)
        return sent


def announce_news(runtime: Runtime, jobs: Sequence[Signalled], now: float) -> None:
    """Tell the watches of those that are leased, and the workers of those that were woken."""
    runtime.hints.happened_to({job.seq for job in jobs if not job.woken})
    if woken := [job for job in jobs if job.woken]:
        runtime.hints.committed({(job.queue, job.name): now for job in woken})
