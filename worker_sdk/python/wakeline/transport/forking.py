"""Closes this process's channels for the moment of a fork.

gRPC prepares for a fork only if no thread is inside it, and otherwise leaves the child to hang or
crash. The calls that this cuts short are sent again afterwards, on a new channel.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Protocol, TypeVar
from weakref import WeakSet

import grpc

from wakeline.transport import greenlets


class _Link(Protocol):
    closed_for_fork: bool

    def close_for_fork(self) -> None: ...


Link = TypeVar("Link", bound=_Link)

# Held from before a fork until after it.
_gate = threading.RLock()
_links: WeakSet[_Link] = WeakSet()


def between_forks(open_link: Callable[[], Link]) -> Link:
    """Opens a link once no fork is under way, and closes it before the next."""
    with _gate:
        _keep_grpc_up()
        _links.add(link := open_link())
        return link


def forget(link: _Link) -> None:
    with _gate:
        _links.discard(link)


@cache
def _keep_grpc_up() -> grpc.Channel:
    """This channel is never used, and so never connects.

    After its last channel gRPC shuts down in the background, under a lock that a child would
    inherit held.
    """
    return grpc.insecure_channel("ipv4:127.0.0.1:0")


def _before_fork() -> None:
    _gate.acquire()
    links = list(_links)
    _links.clear()
    for link in links:
        link.closed_for_fork = True
    for link in links:
        link.close_for_fork()
    if links:
        greenlets.let_grpc_rest()


os.register_at_fork(
    before=_before_fork, after_in_parent=_gate.release, after_in_child=_gate.release
)
