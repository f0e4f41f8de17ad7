"""Tells the waiting parts of this broker, and the other brokers, that something was committed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from wakeline_broker.contract import HintChannel, Store, WakeUpHints
from wakeline_broker.shell.wakeup import Wakeup

T = TypeVar("T")

Work = Mapping[tuple[str, str | None], float]
"""When there may be work, by queue and name. A name of None stands for any."""


def anything_in(queues: Iterable[str]) -> Work:
    return {(queue, None): 0.0 for queue in queues}


WorkListener = Callable[[Work | None], None]
"""None means that there may be work anywhere."""

EndingListener = Callable[[Collection[int] | None], None]
"""Hears the seqs of jobs that have ended. None means that another broker may have ended any."""


class Hints:
    def __init__(self) -> None:
        self._channel: HintChannel | None = None
        self._listeners: dict[WorkListener, None] = {}
        self._ending_listeners: dict[EndingListener, None] = {}
        self._wakeups: dict[Wakeup, None] = {}

    async def open(self, store: Store) -> None:
        if isinstance(store, WakeUpHints):
            self._channel = await store.open_hints(self._hear)

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()

    def committed(self, work: Work | None = None, ended: Collection[int] = ()) -> None:
        """Announce a commit, with the work that it made available and the seqs that it ended."""
        self._tell_ended(ended)
        self._wake(work or {})
        if self._channel:
            self._channel.send({queue for queue, _ in work or ()})

    def on_work(self, listener: WorkListener) -> AbstractContextManager[None]:
        return _listed(self._listeners, listener)

    def on_endings(self, listener: EndingListener) -> AbstractContextManager[None]:
        return _listed(self._ending_listeners, listener)

    def on_commit(self, wakeup: Wakeup) -> AbstractContextManager[None]:
        return _listed(self._wakeups, wakeup)

    def _hear(self, queues: Collection[str] | None) -> None:
        self._wake(None if queues is None else anything_in(queues))
        self._tell_ended(None)

    def _tell_ended(self, seqs: Collection[int] | None) -> None:
        for listener in self._ending_listeners:
            listener(seqs)

    def _wake(self, work: Work | None) -> None:
        if work is None or work:
            for listener in self._listeners:
                listener(work)
        for wakeup in self._wakeups:
            wakeup.fire()


@contextmanager
def _listed(listeners: dict[T, None], listener: T) -> Iterator[None]:
    listeners[listener] = None
    try:
        yield
    finally:
        del listeners[listener]
