"""How an entity's state is taken apart for a serializer, and put together again."""

from typing import Any, Generic, TypeVar

E = TypeVar("E")


class EntityModel(Generic[E]):
    """A class that serializers know: a dataclass, or a msgspec, pydantic or protobuf model."""

    def __init__(self, cls: type[E]) -> None:
        self.cls = cls
        self.annotation: Any = cls
        self.key: tuple[str, ...] = ("id",)

    def dump(self, entity: E) -> object:
        return entity

    def load(self, state: Any) -> E:
        entity: E = state
        return entity
