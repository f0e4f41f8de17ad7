"""Takes out of an answer what its caller may not see: sensitive data, and other queues' ids."""

import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Content, DeadDelivery, Failure, Job, Observer, Transition
from wakeline_broker.core.machine import PARENT_FAILED
from wakeline_broker.operations import scope
from wakeline_broker.operations.caller import Caller
from wakeline_protocol import WITHHELD_TYPE

Failing = TypeVar("Failing", Job, Transition, DeadDelivery, Observer)

WITHHELD_CONTENT = Content(b"", WITHHELD_TYPE)

_WITHHELD = Failure("Withheld", f"the detail needs the permission {Permission.VIEW_SENSITIVE}")
_PARENT = re.compile(r"^parent ([0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8})")


def content(caller: Caller, body: Content | None) -> Content | None:
    return body and (body if caller.principal.may(Permission.VIEW_SENSITIVE) else WITHHELD_CONTENT)


def failure(caller: Caller, detail: Failure | None) -> Failure | None:
    return detail and (detail if caller.principal.may(Permission.VIEW_SENSITIVE) else _WITHHELD)


async def failures(caller: Caller, records: Sequence[Failing]) -> list[Failing]:
    """The records, each with as much of its failure and its headers as the caller may see."""
    if not caller.principal.may(Permission.VIEW_SENSITIVE):
        return [_withheld(each) for each in records]
    if not caller.limited:
        return list(records)
    named = [_parent_named_by(each.failure) for each in records]
    beyond = await scope.jobs_beyond(caller, filter(None, named))
    return [
        replace(each, failure=_without_parent(each.failure))
        if each.failure and parent_id in beyond
        else each
        for each, parent_id in zip(records, named, strict=True)
    ]


def _withheld(record: Failing) -> Failing:
    if isinstance(record, Job) and record.origin and record.origin.headers:
        record = replace(record, origin=replace(record.origin, headers=()))
    return replace(record, failure=_WITHHELD) if record.failure else record


def _parent_named_by(failure: Failure | None) -> str:
    """The id of the parent for whose sake a job was cancelled, if the failure has one."""
    named = _PARENT.match(failure.message) if failure and failure.type == PARENT_FAILED else None
    return named[1] if named else ""


def _without_parent(failure: Failure) -> Failure:
    return replace(failure, message=_PARENT.sub("a parent in another queue", failure.message))
