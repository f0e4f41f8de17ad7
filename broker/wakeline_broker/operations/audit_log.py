"""Reading the audit log."""

import re

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Audit, AuditFilter, AuditSearch
from wakeline_broker.core import limits
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs

_BY_ERROR = re.compile(r"\berror(_group)?=")
_SCANNED = 1000

EVERYTHING = AuditFilter()


@needs(Permission.VIEW)
async def list_audit(
    caller: Caller, before: int, limit: int, filter: AuditFilter = EVERYTHING
) -> list[Audit]:
    """A record does not say which queues it touched, so the log needs them all."""
    if caller.limited:
        raise caller.principal.denied("is limited to some queues; the audit log needs them all")
    for field in ("actor", "action", "target"):
        limits.label(field, getattr(filter, field))
    records = await _find(caller, filter, before, limit)
    if caller.principal.may(Permission.VIEW_SENSITIVE):
        return records
    # A bulk action's target is its filter, which may quote an error.
    return [
        replace(each, target="jobs chosen by their error")
        if each.action.startswith("jobs.") and _BY_ERROR.search(each.target)
        else each
        for each in records
    ]


async def _find(caller: Caller, filter: AuditFilter, before: int, limit: int) -> list[Audit]:
    if filter == EVERYTHING:
        return await caller.read(caller.store.audit, before, limit)
    if isinstance(store := caller.store, AuditSearch):
        return await caller.read(store.find_audit, filter, before, limit)
    found: list[Audit] = []
    while len(found) < limit and (page := await caller.read(store.audit, before, _SCANNED)):
        found += [record for record in page if filter.matches(record)]
        before = page[-1].seq
    return found[:limit]
