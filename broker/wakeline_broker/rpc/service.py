"""What each service is made of."""

from dataclasses import dataclass

from wakeline_broker.operations.caller import Caller
from wakeline_broker.rpc.requests import Context
from wakeline_broker.rpc.streams import Streams


@dataclass
class Service:
    """One is made for each call."""

    caller: Caller
    context: Context
    streams: Streams
