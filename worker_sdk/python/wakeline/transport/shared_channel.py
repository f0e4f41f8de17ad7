"""Makes it safe to build a stub on a channel that another thread may close, as a fork does.

A stub registers its methods with its channel, and on a closed one gRPC then crashes the process.
Without that step, the call itself raises ValueError.
"""

from typing import Any, cast

import grpc

from wakeline.transport.bearer import SHAPES


def shared(channel: grpc.Channel) -> grpc.Channel:
    return cast(grpc.Channel, _SharedChannel(channel))


class _SharedChannel:
    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._channel, name)
        if name not in SHAPES:
            return member
        return lambda *args, _registered_method=False, **options: member(*args, **options)
