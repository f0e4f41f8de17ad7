"""Tracks whatever a SQLAlchemy session flushes, sync or async."""

from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, event
from sqlalchemy.orm import InstanceState, Mapper

from wakeline.entities.bulk_writes import refuse_bulk_writes
from wakeline.entities.change import Kind
from wakeline.entities.entity_type import EntityType
from wakeline.entities.mapped_model import MappedModel
from wakeline.errors import DefinitionError

E = TypeVar("E")

_tracked: set[EntityType[Any]] = set()


def track_sessions(*entity_types: EntityType[Any]) -> None:
    """From now on, a flush of these types' instances also writes their changes.

    Any other statement that SQLAlchemy builds to write to their tables is refused.
    """
    for entity_type in entity_types:
        if entity_type not in _tracked:
            hooks = _Hooks(entity_type)
            for kind in Kind:
                for name in (f"before_{kind}", f"after_{kind}"):
                    if hook := getattr(hooks, name, None):
                        event.listen(entity_type.model.cls, name, hook, propagate=True, raw=True)
            refuse_bulk_writes(entity_type.name, mapped_model(entity_type).mapper)
            _tracked.add(entity_type)


def is_tracked(entity_type: EntityType[Any]) -> bool:
    return entity_type in _tracked


def mapped_model(entity_type: EntityType[E]) -> MappedModel[E]:
    if not isinstance(entity_type, EntityType):
        raise DefinitionError(f"{entity_type!r} is no entity type; give what register() returned")
    if not isinstance(model := entity_type.model, MappedModel):
        raise DefinitionError(f"SQLAlchemy does not map {model.cls.__name__}; give a mapped class")
    return model


class _Hooks(Generic[E]):
    """Each change is read from the row and written after it, while the row's lock is held."""

    def __init__(self, entity_type: EntityType[E]) -> None:
        self._type = entity_type
        self._model = mapped_model(entity_type)

    def after_insert(self, _: Mapper[E], connection: Connection, state: InstanceState[E]) -> None:
        self._track(connection, Kind.INSERT, self._row(connection, state))

    def before_update(self, _: Mapper[E], connection: Connection, state: InstanceState[E]) -> None:
        # SQLAlchemy also calls this for an instance whose columns are all as they were.
        changed = {name for name in self._model.columns if state.attrs[name].history.has_changes()}
        if changed.intersection(self._type.key):
            self.before_delete(_, connection, state)
        elif changed:
            state.info[self] = None

    def after_update(self, _: Mapper[E], connection: Connection, state: InstanceState[E]) -> None:
        if self in state.info:
            former = state.info.pop(self)  # A new key makes it another entity.
            self._track(connection, Kind.DELETE, former)
            kind = Kind.UPDATE if former is None else Kind.INSERT
            self._track(connection, kind, self._row(connection, state))

    def before_delete(self, _: Mapper[E], connection: Connection, state: InstanceState[E]) -> None:
        state.info[self] = self._model.read(connection, state.identity or (), lock=True)

    def after_delete(self, _: Mapper[E], connection: Connection, state: InstanceState[E]) -> None:
        self._track(connection, Kind.DELETE, state.info.pop(self))

    def _row(self, connection: Connection, state: InstanceState[E]) -> E | None:
        return self._model.read(connection, [getattr(state.obj(), k) for k in self._model.key])

    def _track(self, connection: Connection, kind: Kind, entity: E | None) -> None:
        if entity is not None:
            self._type.track(connection, kind, entity)
