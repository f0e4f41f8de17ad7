"""Deletes what has been kept long enough, in small batches."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from wakeline_broker.contract import Graphs, Journals, LiveOutput, Receipts, Relays, State
from wakeline_broker.core.limits import INT63
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.shell.maintenance.outbox_backlog import OutboxBacklog
from wakeline_broker.shell.observing.feed import Feed
from wakeline_broker.shell.runtime import Runtime

_DAY = 86400.0
# For so long, an operator's request that is sent again is known.
_RECEIPT_SECONDS = _DAY
# For so long, an id follows its key's holder, and a silent relay's jobs are kept.
_RELAY_SECONDS = 30 * _DAY
_JOBS = 2000
# Each job of a cancelled chain is kept for the next, so a batch takes only a few of them.
_LINKS = 8
_TRANSITIONS = 20_000


@dataclass(frozen=True)
class Retention:
    """How long to keep things, in seconds. None keeps them until they are deleted."""

    succeeded: float | None = _DAY
    cancelled: float | None = _DAY
    dead_lettered: float | None = None
    quarantined: float | None = None
    feed: float = _DAY
    unread_feed: float = 14 * _DAY
    """For transitions that a named observer has yet to see."""
    audit: float | None = 90 * _DAY


class Purger:
    def __init__(
        self, runtime: Runtime, feed: Feed, retention: Retention, outbox_backlog: OutboxBacklog
    ) -> None:
        self._outbox_backlog = outbox_backlog
        self._runtime = runtime
        self._feed = feed
        self._retention = retention

    async def run(self) -> None:
        runtime = self._runtime
        while True:
            await asyncio.sleep(5 * runtime.poll_interval)
            with suppress(Refusal):
                started = runtime.clock.monotonic()
                while await self.purge():
                    # Leave the store to the jobs for half of the time.
                    await asyncio.sleep(runtime.clock.monotonic() - started)
                    started = runtime.clock.monotonic()

    async def purge(self) -> bool:
        """Delete one batch of each kind. True if there may be more."""
        runtime, store, keep = self._runtime, self._runtime.store, self._retention
        now, ago, more = runtime.now(), runtime.clock.ago, False
        kept = {
            State.SUCCEEDED: keep.succeeded,
            State.CANCELLED: keep.cancelled,
            State.DEAD_LETTERED: keep.dead_lettered,
            State.QUARANTINED: keep.quarantined,
        }
        limit = await self._outbox_backlog.purge_limit()
        cutoffs = {state: min(ago(age), limit) for state, age in kept.items() if age is not None}
        for state, cutoff in cutoffs.items():
            purged = await runtime.guard(store.purge(state, cutoff, _JOBS))
            more |= purged >= (_LINKS if state is State.CANCELLED else _JOBS // 4)
        if cutoffs and isinstance(store, Graphs):
            more |= await runtime.guard(store.purge_workflows(cutoffs, now)) > 0
        if isinstance(store, Journals):
            more |= await runtime.guard(store.trim_journals())
        if isinstance(store, LiveOutput):
            more |= await runtime.guard(store.trim_output())
        if isinstance(store, Receipts):
            more |= await runtime.guard(store.trim_receipts(ago(_RECEIPT_SECONDS), _JOBS)) >= _JOBS
        if isinstance(store, Relays):
            more |= await runtime.guard(store.trim_relays(ago(_RELAY_SECONDS), _JOBS)) >= _JOBS
        if keep.audit is not None:
            more |= await runtime.guard(store.trim_audit(ago(keep.audit), _JOBS)) == _JOBS

        # An observer that registers after this read starts at or beyond this head.
        head = (await self._feed.bounds()).head
        seen = min([head, *(each.position for each in await runtime.guard(store.observers()))])
        for seconds, up_to in ((keep.feed, seen), (max(keep.feed, keep.unread_feed), INT63)):
            dropped = await runtime.guard(store.trim_feed(ago(seconds), up_to, _TRANSITIONS))
            more |= dropped >= _TRANSITIONS // 4
        return more
