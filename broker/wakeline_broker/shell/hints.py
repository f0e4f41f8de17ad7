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

TopicListener = Callable[[], None]

# Topics travel between brokers among the names of queues, which hold no control characters.
_TOPIC_MARK = "\x01"


class Hints:
    def __init__(self) -> None:
        self._channel: HintChannel | None = None
        self._listeners: dict[WorkListener, None] = {}
        self._ending_listeners: dict[EndingListener, None] = {}
        self._wakeups: dict[Wakeup, None] = {}
        self._topics: dict[str, dict[TopicListener, None]] = {}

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

    def publish(self, topics: Collection[str]) -> None:
        """Announce a commit to those on any broker who listen for these topics."""
        self._tell_topics(topics)
        if self._channel and topics:
            self._channel.send([_TOPIC_MARK + topic for topic in topics])

    @contextmanager
    def on_topic(self, topic: str, listener: TopicListener) -> Iterator[None]:
        """Like any hint it can be lost, and it is also called when hints may have been."""
        listeners = self._topics.setdefault(topic, {})
        try:
            with _listed(listeners, listener):
                yield
        finally:
            if not listeners:
                del self._topics[topic]

    def happened_to(self, seqs: Iterable[int]) -> None:
        """Announce a commit that gave these jobs news, such as a signal, to `on_job`."""
        self.publish({f"job {seq}": None for seq in seqs})

    def on_job(self, seq: int, wakeup: Wakeup) -> AbstractContextManager[None]:
        """Fires when any broker calls `happened_to` for the job, and sometimes for nothing.

        Enter it before looking at the store. A hint can be lost, so look again at every poll.
        """
        return self.on_topic(f"job {seq}", wakeup.fire)

    def on_work(self, listener: WorkListener) -> AbstractContextManager[None]:
        return _listed(self._listeners, listener)

    def on_endings(self, listener: EndingListener) -> AbstractContextManager[None]:
        return _listed(self._ending_listeners, listener)

    def on_commit(self, wakeup: Wakeup) -> AbstractContextManager[None]:
        return _listed(self._wakeups, wakeup)

    def _hear(self, names: Collection[str] | None) -> None:
        if names is None:
            self._wake(None)
            self._tell_topics(self._topics)
        else:
            self._wake(anything_in(name for name in names if not name.startswith(_TOPIC_MARK)))
            self._tell_topics(name[1:] for name in names if name.startswith(_TOPIC_MARK))
        self._tell_ended(None)

    def _tell_topics(self, topics: Iterable[str]) -> None:
        for topic in topics:
            for listener in self._topics.get(topic, ()):
                listener()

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
