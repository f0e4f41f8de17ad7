"""Refuses the SQLAlchemy statements that write to a tracked table without a flush.

Their changes cannot be told in general: an upsert does not say which rows were new, nor an update
what a changed key was. The check is on engines, since `bulk_*` methods pass no session event.
"""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Engine, FromClause, event
from sqlalchemy.orm import Mapper, Session, UOWTransaction

from wakeline.errors import Refused

_entity_types: dict[FromClause, str] = {}
_allowed = ContextVar("wakeline.bulk_writes_allowed", default=False)
# Several, since a hook of one session's flush may flush another session.
_flushes: ContextVar[tuple[weakref.ref[UOWTransaction], ...]] = ContextVar(
    "wakeline.flushes", default=()
)


@contextmanager
def allow_bulk_writes() -> Iterator[None]:
    """Lets this thread or task write to tracked tables in bulk. Such writes emit no change."""
    token = _allowed.set(True)
    try:
        yield
    finally:
        _allowed.reset(token)


def refuse_bulk_writes(entity_type: str, mapper: Mapper[Any]) -> None:
    if not _entity_types:
        event.listen(Session, "before_flush", _note_flush)
        event.listen(Engine, "before_execute", _check)
    _entity_types.update(dict.fromkeys(mapper.tables, entity_type))


def _note_flush(_: Session, flush: UOWTransaction, instances: object) -> None:
    # No event ends every flush, so those that are over are dropped here.
    unfinished = [ref for ref in _flushes.get() if (f := ref()) and _is_active(f, unbegun=True)]
    _flushes.set((*unfinished, weakref.ref(flush)))


def _is_active(flush: UOWTransaction, *, unbegun: bool = False) -> bool:
    return flush.transaction.is_active if hasattr(flush, "transaction") else unbegun


def _is_of_a_flush(options: Mapping[str, Any]) -> bool:
    """A mapper gives its statements a cache of its own, which those of a user's hook lack."""
    flushes = (ref() for ref in _flushes.get())
    return "compiled_cache" in options and any(flush and _is_active(flush) for flush in flushes)


def _check(
    _: object, statement: Any, many: object, params: object, options: Mapping[str, Any]
) -> None:
    statement = getattr(statement, "element", statement)  # As in `from_statement`.
    if not getattr(statement, "is_dml", False) or _allowed.get() or _is_of_a_flush(options):
        return
    table = getattr(statement.table, "element", statement.table)  # An alias has one.
    if entity_type := _entity_types.get(table):
        raise Refused(
            f"a bulk write to {table.name} would emit no change of {entity_type!r}; add, change "
            "or delete instances in a session, or write within `with allow_bulk_writes():` from "
            "wakeline.entities.sqlalchemy and call track() for each row",
            field="statement",
        )
