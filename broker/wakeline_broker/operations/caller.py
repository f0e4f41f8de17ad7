"""Who asks, and of which broker."""

from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from wakeline_broker.access import LOCAL, Principal
from wakeline_broker.contract import Audit
from wakeline_broker.core import limits
from wakeline_broker.shell.broker import Broker

P = ParamSpec("P")
T = TypeVar("T")


class Caller:
    def __init__(self, broker: Broker, principal: Principal = LOCAL, actor: str = "") -> None:
        """`actor` is its name in the audit log, if that is not the principal's."""
        self.broker = broker
        self.runtime = broker.runtime
        self.store = broker.runtime.store
        self.principal = principal
        self.actor = actor or principal.name
        self.limited = principal.queues is not None
        """Whether it reaches only some queues."""

    async def read(self, query: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Read the store, in turn with the other operators' reads."""
        return await self.runtime.operator_read(lambda: query(*args, **kwargs))

    def audit(self, action: str, target: str, detail: str = "") -> Audit:
        """The record to commit together with a change."""
        actor = limits.label("the caller's name", self.actor)
        return self.runtime.audit(actor, action, target, detail)

    def own_id(self, field: str, given: str) -> str:
        """A worker's or a consumer's id, as it is stored.

        The id is part of a lease's fence, so one token cannot speak for another's workers.
        """
        if given and self.principal is not LOCAL:
            given = f"{self.principal.name}/{given}"
        return limits.required_label(field, given)
