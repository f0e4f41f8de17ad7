"""Reading the audit log."""

import re

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Audit
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_BY_ERROR = re.compile(r"\berror(_group)?=")


@needs(Permission.VIEW)
async def list_audit(caller: Caller, before: int, limit: int) -> list[Audit]:
    """A record does not say which queues it touched, so the log needs them all."""
    if caller.limited:
        raise caller.principal.denied("is limited to some queues; the audit log needs them all")
    records = await caller.read(caller.store.audit, before, limit)
    if caller.principal.may(Permission.VIEW_SENSITIVE):
        return records
    # A bulk action's target is its filter, which may quote an error.
    return [
        replace(each, target="jobs chosen by their error")
        if each.action.startswith("jobs.") and _BY_ERROR.search(each.target)
        else each
        for each in records
    ]
