"""How an entity's state is taken apart for a serializer, and put together again."""

from functools import cached_property
from typing import Any, Generic, TypeVar

from wakeline.codec import Serializer
from wakeline.codec.inspection import hides_changes
from wakeline.codec.pydantic_models import Form, in_form
from wakeline.codec.roundtrip import Comparison

E = TypeVar("E")


class EntityModel(Generic[E]):
    """A class that serializers know: a dataclass, or a msgspec, pydantic or protobuf model."""

    def __init__(self, cls: type[E]) -> None:
        self.cls = cls
        self.annotation: Any = cls
        self.key: tuple[str, ...] = ("id",)

    def serialize(self, entity: E, serializer: Serializer) -> bytes:
        """Raises ValueError unless a handler would get this very state."""
        state = self.dump(entity)
        data = in_form(Form(for_the_model=True), serializer.serialize, state)
        if change := self.find_change(state, serializer.deserialize(data, self.annotation)):
            raise ValueError(change)
        return data

    def find_change(self, sent: object, received: object) -> str | None:
        return self._comparison.find_change(sent, received, self.cls.__name__)

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(thorough=hides_changes(self.annotation), published=True)

    def dump(self, entity: E) -> object:
        return entity

    def load(self, state: Any) -> E:
        entity: E = state
        return entity
