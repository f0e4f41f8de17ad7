"""The calls of one wait, which outlast a restart of the broker and end at the caller's timeout."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from datetime import timedelta

from wakeline.errors import BrokerUnavailable, NotFound, ResultTimeout, to_seconds
from wakeline.transport.backoff import Patience
from wakeline.transport.connection import Connection
from wakeline.transport.procedures import Procedure, sleep
from wakeline.transport.rpc import Method, Request, Response, Rpc
from wakeline.transport.stubs import ATTEMPT_TIMEOUT

# How long past the caller's timeout the broker's last answer may take.
_ANSWER_TIME = 2.0


class Poller:
    def __init__(self, connection: Connection, timeout: float | timedelta | None) -> None:
        self.connection = connection
        self.timeout = math.inf if timeout is None else to_seconds("timeout", timeout)
        self._deadline = time.monotonic() + self.timeout

    def left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def sleep(self, seconds: float) -> Procedure[None]:
        return sleep(min(seconds, self.left()))

    def rpc(
        self,
        method: Method[Request, Response],
        request: Request,
        longest: float = ATTEMPT_TIMEOUT,
        not_found: type[NotFound] = NotFound,
    ) -> Rpc[Response]:
        """Tries each broker once."""
        limit = min(self.left() + _ANSWER_TIME, longest)
        return self.connection.rpc(method, request, patience=0, timeout=limit, not_found=not_found)

    def ask(self, make_rpc: Callable[[], Rpc[Response]], unanswered: str) -> Procedure[Response]:
        """Tries until a broker answers. `unanswered` begins the message of a ResultTimeout."""
        # An address that has never answered is more likely wrong than restarting.
        patience = Patience(math.inf if self.connection.has_answered else self.connection.patience)
        while True:
            try:
                return (yield from make_rpc())
            except BrokerUnavailable as error:
                if not self.left():
                    message = f"{unanswered} after {self.timeout:g} s: {error}"
                    raise ResultTimeout(message) from error
                if (delay := patience.next_delay()) is None:
                    raise
            yield from self.sleep(delay)
