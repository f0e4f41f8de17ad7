"""Takes a container or a record apart, so that a message can name the part that is at fault."""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any

import msgspec


def parts_of(value: Any, *, hidden: bool = True) -> dict[str, Any] | None:
    """Each part by the step that leads to it, such as `[0]` or `.name`. None if it has no parts.

    `hidden` includes what a Pydantic model does not write: private and excluded attributes.
    """
    if isinstance(value, list | tuple):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if is_model(value):
        return {f".{name}": part for name, part in _model_attributes(value, hidden).items()}
    if isinstance(value, msgspec.Struct):
        names = list(value.__struct_fields__)
    elif (fields := declared_fields(type(value))) is not None:
        names = [field.name for field in fields]
    else:
        return None
    return {f".{name}": getattr(value, name, msgspec.UNSET) for name in names}


def declared_fields(kind: type) -> tuple[Any, ...] | None:
    """The fields of a dataclass or an attrs class."""
    if dataclasses.is_dataclass(kind):
        return dataclasses.fields(kind)
    return getattr(kind, "__attrs_attrs__", None)


def is_model(value: object, *, or_class: bool = False) -> bool:
    return hasattr(value if or_class else type(value), "__pydantic_root_model__")


def makes_empty_container(factory: object) -> bool:
    return factory in (list, dict, set, frozenset, tuple)


def _model_attributes(model: Any, hidden: bool) -> dict[str, Any]:
    kind = type(model)
    names = [name for name, field in kind.model_fields.items() if hidden or not field.exclude]
    for name, private in kind.__private_attributes__.items() if hidden else ():
        # A lock, a client or a time of creation is each copy's own, and no part of the value.
        made = private.default_factory and not makes_empty_container(private.default_factory)
        held = getattr(model, name, None)
        has_value = any("__eq__" in vars(base) for base in type(held).__mro__[:-1])
        if not made and (held is None or has_value or isinstance(held, Enum)):
            names.append(name)
    return {name: getattr(model, name, None) for name in names} | (model.model_extra or {})
