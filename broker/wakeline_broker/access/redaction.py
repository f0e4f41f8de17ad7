"""What stands in for sensitive data before a caller without the permission to view it."""

import re
from typing import TypeVar

from msgspec.structs import replace

from wakeline_broker.access.principals import Permission, Principal
from wakeline_broker.contract import Audit, DeadDelivery, Failure, Job, Transition
from wakeline_broker.core.machine import PARENT_FAILED

Failing = TypeVar("Failing", Job, Transition, DeadDelivery)

WITHHELD = Failure("Withheld", f"the detail needs the permission {Permission.VIEW_SENSITIVE}")

_PARENT = re.compile(r"^parent ([0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8})")
_BY_ERROR = re.compile(r"\berror(_group)?=")


def redact(principal: Principal, record: Failing) -> Failing:
    if principal.may(Permission.VIEW_SENSITIVE) or record.failure is None:
        return record
    if isinstance(record, DeadDelivery):
        record = replace(record, transition=redact(principal, record.transition))
    return replace(record, failure=WITHHELD)


def parent_named_by(failure_type: str, message: str) -> str:
    """The id of the parent for whose sake a job was cancelled, if the failure has one."""
    named = _PARENT.match(message) if failure_type == PARENT_FAILED else None
    return named[1] if named else ""


def without_parent(message: str) -> str:
    return _PARENT.sub("a parent in another queue", message)


def redact_audit(principal: Principal, record: Audit) -> Audit:
    """A bulk action's target is its filter, which may quote an error."""
    quotes_error = record.action.startswith("jobs.") and _BY_ERROR.search(record.target)
    if quotes_error and not principal.may(Permission.VIEW_SENSITIVE):
        return replace(record, target="jobs chosen by their error")
    return record
