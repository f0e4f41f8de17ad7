"""How the values of one annotation are written, and then compared with what would arrive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from wakeline.codec.inspection import hides_changes, holds_model
from wakeline.codec.pydantic_models import Form, in_form
from wakeline.codec.roundtrip import Comparison

ARGUMENTS = Form(for_the_model=True, omit_unset=True)
# An output is also read by people and programs that lack its model, so it has every field.
OUTPUT = Form(for_the_model=True)


@dataclass(frozen=True, slots=True)
class Writer:
    """It is chosen once, so that plain values pay nothing for what models need."""

    serialize: Callable[[Any], bytes]
    comparison: Comparison

    @classmethod
    def of(cls, annotation: Any, serialize: Callable[[Any], bytes], form: Form) -> Self:
        if holds_model(annotation):
            serialize = partial(in_form, form, serialize)
        return cls(serialize, Comparison(thorough=hides_changes(annotation)))
