"""Stores what jobs emit, in commits that they share, and tells those who follow them."""

from collections.abc import Awaitable
from itertools import compress

from wakeline_broker.contract import Emission, Emitted, LiveOutput
from wakeline_broker.core.refusal import unsupported
from wakeline_broker.shell.runtime import Runtime
from wakeline_broker.shell.writing.group_commit import GroupCommit
from wakeline_protocol import bounds

# What an item counts for besides its data, so that empty ones fill a commit too.
_ITEM_BYTES = 32


def output_store(runtime: Runtime) -> LiveOutput:
    if not isinstance(runtime.store, LiveOutput):
        raise unsupported("live output")
    return runtime.store


def output_topic(seq: int) -> str:
    return f"o{seq}"  # Short, since a hint between brokers may name hundreds.


class Emitter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._commits = GroupCommit(runtime.health, self._write)

    def emit(self, emission: Emission) -> Awaitable[list[Emitted]]:
        """Queues it before it returns, so a lease's emissions keep their order."""
        output_store(self._runtime)
        size = sum(len(item.data) + _ITEM_BYTES for item in emission.items)
        return self._commits.submit([emission], size)

    async def _write(self, emissions: list[Emission]) -> list[Emitted]:
        runtime, limits = self._runtime, (bounds.OUTPUT_ITEMS, bounds.OUTPUT_BYTES)
        append = output_store(runtime).append_output(emissions, *limits, runtime.now())
        verdicts = await runtime.guard(append)
        stored = compress(emissions, (verdict is Emitted.STORED for verdict in verdicts))
        runtime.hints.publish({output_topic(each.fence.seq): None for each in stored})
        return verdicts
