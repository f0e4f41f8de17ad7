"""The state of a class that SQLAlchemy maps: its columns, without its relationships."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from sqlalchemy import JSON, Column, Connection, select
from sqlalchemy.orm import Mapper, class_mapper
from sqlalchemy.orm.attributes import set_committed_value

from wakeline.entities.models import EntityModel

E = TypeVar("E")


class MappedModel(EntityModel[E]):
    def __init__(self, cls: type[E]) -> None:
        self.cls = cls
        # Configuring would fail while a class that this one refers to is still to be imported.
        self.mapper: Mapper[E] = class_mapper(cls, configure=False)
        self.key = tuple(self.mapper.get_property_by_column(c).key for c in self.mapper.primary_key)

    @cached_property
    def columns(self) -> dict[str, Column[Any]]:
        attributes = ((each.key, each.columns[0]) for each in self.mapper.column_attrs)
        return {name: column for name, column in attributes if isinstance(column, Column)}

    @cached_property
    def annotation(self) -> Any:
        fields = {name: _python_type(column) for name, column in self.columns.items()}
        # Not total, so that a change from before a new column can still be read.
        return TypedDict(self.cls.__name__, fields, total=False)  # type: ignore[operator]

    def dump(self, entity: E) -> object:
        return {name: getattr(entity, name) for name in self.columns}

    def find_change(self, sent: object, received: object) -> str | None:
        """A column's type converts a value as the database does, such as a float to a Decimal."""
        return None

    def load(self, state: Any) -> E:
        """Makes an instance that belongs to no session, as a query would: without `__init__`."""
        entity: E = self.mapper.class_manager.new_instance()
        for name in self.columns.keys() & state.keys():
            set_committed_value(entity, name, state[name])
        return entity

    def read(self, connection: Connection, key: Sequence[Any], *, lock: bool = False) -> E | None:
        """The row as it is, with its defaults and whatever others wrote since it was loaded."""
        query = select(*self.columns.values()).select_from(self.mapper.persist_selectable)
        query = query.where(*(c == v for c, v in zip(self.mapper.primary_key, key, strict=True)))
        row = connection.execute(query.with_for_update() if lock else query).first()
        return None if row is None else self.load(dict(zip(self.columns, row, strict=True)))


def _python_type(column: Column[Any]) -> Any:
    try:
        kind = column.type.python_type
    except NotImplementedError:
        return Any
    return Any if kind is object or isinstance(column.type, JSON) else kind | None
