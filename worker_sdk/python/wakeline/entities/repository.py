"""The protocol that writes a row and its change together, and its in-memory version."""

import copy
from typing import Any, Protocol, TypeVar

from wakeline.entities.change import Kind
from wakeline.entities.entity_type import EntityType
from wakeline.errors import DefinitionError, NotFound, WakelineError
from wakeline.outbox.memory import MemoryOutbox

E = TypeVar("E")


class EntityExists(WakelineError):
    """An insert's key is taken."""

    @classmethod
    def of(cls, entity_type: EntityType[Any], id: object) -> "EntityExists":
        return cls(f"the {entity_type.name} {id!r} exists already; update it instead")


class EntityNotFound(NotFound):
    """No entity has the key of an update or a delete."""

    @classmethod
    def of(cls, entity_type: EntityType[Any], id: object) -> "EntityNotFound":
        return cls(f"there is no {entity_type.name} {id!r}")


class Repository(Protocol[E]):
    """Keeps one type's entities. A write stores both the row and its change, or neither.

    An `id` is the key's value, or a tuple of them if the key is composite.
    """

    async def initialise(self) -> None:
        """Creates what is missing, and may be called again."""
        ...

    async def insert(self, entity: E) -> E:
        """Returns the entity as it was stored. Raises EntityExists."""
        ...

    async def update(self, entity: E) -> E:
        """Returns the entity as it was stored. Raises EntityNotFound."""
        ...

    async def delete(self, id: object) -> None:
        """The change carries the entity's last state. Raises EntityNotFound."""
        ...

    async def get(self, id: object) -> E | None: ...


class MemoryRepository(Repository[E]):
    """Keeps copies in a dict, for tests. The entity type's outbox must be a MemoryOutbox."""

    def __init__(self, entity_type: EntityType[E]) -> None:
        if not isinstance(entity_type.outbox, MemoryOutbox):
            raise DefinitionError(f"register {entity_type.name!r} with outbox=MemoryOutbox()")
        self._type = entity_type
        self._outbox = entity_type.outbox
        self._entities: dict[object, E] = {}

    async def initialise(self) -> None:
        return

    async def insert(self, entity: E) -> E:
        if (id := self._type.id_of(entity)) in self._entities:
            raise EntityExists.of(self._type, id)
        self._track(Kind.INSERT, entity)
        self._entities[id] = copy.deepcopy(entity)
        return entity

    async def update(self, entity: E) -> E:
        if (id := self._type.id_of(entity)) not in self._entities:
            raise EntityNotFound.of(self._type, id)
        self._track(Kind.UPDATE, entity)
        self._entities[id] = copy.deepcopy(entity)
        return entity

    async def delete(self, id: object) -> None:
        if self._type.check_id(id) not in self._entities:
            raise EntityNotFound.of(self._type, id)
        self._track(Kind.DELETE, self._entities[id])
        del self._entities[id]

    async def get(self, id: object) -> E | None:
        return copy.deepcopy(self._entities.get(self._type.check_id(id)))

    def _track(self, kind: Kind, entity: E) -> None:
        with self._outbox.transaction() as transaction:
            self._type.track(transaction, kind, entity)
