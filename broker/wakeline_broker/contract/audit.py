"""The record of an operator's action, and the capability to search those records."""

import re
from typing import Protocol, runtime_checkable

from msgspec import Struct

_JOB_ID = re.compile(r"[0-9a-f-]{36}")


class Audit(Struct, frozen=True):
    time: float
    actor: str
    action: str
    target: str
    detail: str = ""
    count: int = 1
    seq: int = 0
    """Given by the store, rising from 1."""

    def named(self) -> list[str]:
        """What `target` names. For jobs it holds their ids, or a filter, which names none."""
        if not self.action.startswith("jobs."):
            return [self.target]
        words = self.target.split()
        return words if all(map(_JOB_ID.fullmatch, words)) else []


class AuditFilter(Struct, frozen=True):
    """Selects records. A field must match whole, and an empty one matches everything."""

    actor: str = ""
    action: str = ""
    target: str = ""
    """A job's id, or the name or id of a queue, schedule, workflow or observer."""
    since: float = 0.0
    until: float = 0.0
    """Exclusive."""

    def matches(self, record: Audit) -> bool:
        """A record alone does not say which jobs its filter or its workflow covered."""
        return (
            self.actor in ("", record.actor)
            and self.action in ("", record.action)
            and self.target in ("", *record.named())
            and self.since <= record.time
            and (not self.until or record.time < self.until)
        )


@runtime_checkable
class AuditSearch(Protocol):
    """Without it a search reads the whole log, and finds a job only where its id was given."""

    async def find_audit(self, filter: AuditFilter, before: int, limit: int) -> list[Audit]:
        """Latest time first, after the record whose seq is `before`, or from the top at 2**63 - 1.

        A job is also a target of each record that was stored by an `apply` that changed it.
        """
