"""The two streams that a client can follow: the feed of transitions, and hints."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypedDict

import grpc

from wakeline.declarations.definitions import Registry
from wakeline.errors import Refused
from wakeline.limits import check_integer, check_labels
from wakeline.records.jobs import JobFinder, LostRange, State, Transition, transition_filter
from wakeline.transport.streams import logger
from wakeline.v1.observer_pb2 import TailRequest, TailResponse
from wakeline.v1.observer_pb2_grpc import ObserverServiceStub
from wakeline.v1.worker_pb2 import HintsRequest, HintsResponse
from wakeline.v1.worker_pb2_grpc import WorkerServiceStub


class TailOptions(TypedDict, total=False):
    """The keywords of `App.tail`."""

    states: Iterable[State]
    name: str | None
    queue: str | None
    after: int | None
    from_start: bool
    on_lost: Callable[[LostRange], object]


class _App(JobFinder, Protocol):
    registry: Registry


def _log_lost(lost: LostRange) -> None:
    logger.warning("the tail lost %s", lost.description)


class TailSource:
    def __init__(
        self,
        app: _App,
        *,
        states: Iterable[State] = (),
        name: str | None = None,
        queue: str | None = None,
        after: int | None = None,
        from_start: bool = False,
        on_lost: Callable[[LostRange], object] = _log_lost,
    ) -> None:
        self._app = app
        self._on_lost = on_lost
        filter = app.registry.with_aliases(transition_filter(states, name, queue))
        self._request = TailRequest(filter=filter)
        if after is not None and from_start:
            raise Refused("both after and from_start are given; keep one", field="after")
        if after is not None:
            self._request.after = check_integer("after", after, 0, 2**63 - 1)
        elif from_start:
            self._request.from_start = True

    def subscribe(self, channel: grpc.Channel | grpc.aio.Channel) -> Any:
        return ObserverServiceStub(channel).Tail(self._request)

    def unpack(self, response: TailResponse) -> list[Transition]:
        if response.HasField("lost"):
            self._on_lost(LostRange.from_proto(response.lost))
        self._request.after = response.position
        return [Transition.from_proto(message, self._app) for message in response.transitions]


class HintSource:
    def __init__(self, queues: Iterable[str]) -> None:
        self._request = HintsRequest(queues=check_labels("queues", queues))

    def subscribe(self, channel: grpc.Channel | grpc.aio.Channel) -> Any:
        return WorkerServiceStub(channel).Hints(self._request)

    def unpack(self, response: HintsResponse) -> Iterable[str]:
        return response.queues
