"""Writes and reads Pydantic's models, without importing Pydantic."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from wakeline.codec.parts import is_model, makes_empty_container, parts_of

T = TypeVar("T")

_MASK = "**********"


class Form(NamedTuple):
    """How models are written, which depends on who will read them."""

    for_the_model: bool = False
    """The reader has the model, so a field goes under a name that the model accepts."""
    omit_unset: bool = False
    """A field that was never set is left to the reader's default, and so arrives unset."""


# A serializer takes only a value, and may be anyone's, so the form goes around it.
_form: ContextVar[Form] = ContextVar("wakeline.model_form", default=Form())  # noqa: B039


def in_form(form: Form, encode: Callable[..., T], *arguments: Any) -> T:
    token = _form.set(form)
    try:
        return encode(*arguments)
    finally:
        _form.reset(token)


def dump_model(model: Any) -> Any:
    form, kind = _form.get(), model.__class__
    plain = model.model_dump(
        mode="json",
        round_trip=True,
        by_alias=not (form.for_the_model and _has_one_way_alias(kind)),
        **({"exclude": unset} if form.omit_unset and (unset := _unset(model)) else {}),
    )
    if _MASK in repr(plain) and (path := next(_secrets(model, kind.__name__), None)):
        raise ValueError(secret_advice(f"`{path}`"))
    return plain


def load_model(kind: Any, data: bytes) -> Any:
    return kind.model_validate_json(data, **({"by_name": True} if _has_one_way_alias(kind) else {}))


def is_secret(value: object) -> bool:
    return hasattr(type(value), "get_secret_value")


def secret_advice(what: str) -> str:
    return (
        f"{what} is a secret, which would arrive as asterisks; pass an id to look it up by, "
        "or get_secret_value() as a plain string if it may be stored"
    )


def _secrets(value: object, path: str) -> Iterator[str]:
    if is_secret(value):
        yield path
    for step, part in (parts_of(value, hidden=False) or {}).items():
        yield from _secrets(part, path + step)


def _unset(value: Any) -> dict[Any, Any]:
    """The fields, at any depth, that a reader would fill in alike, as an `exclude` of Pydantic."""
    children: Iterable[tuple[Any, Any]]
    found: dict[Any, Any] = {}
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list | tuple):
        children = enumerate(value)
    elif not is_model(value):
        return found
    elif type(value).__pydantic_root_model__:
        return _unset(value.root)
    else:
        fields, held = type(value).model_fields, vars(value)
        unset = (fields.keys() & held.keys()) - value.model_fields_set
        found = {name: True for name in unset if _is_default(held[name], fields[name])}
        children = ((name, held.get(name)) for name in fields if name not in found)
    return found | {key: inner for key, child in children if (inner := _unset(child))}


def _is_default(value: object, field: Any) -> bool:
    """`exclude_unset` would also drop a fresh UUID, a list that was added to, and a union's tag."""
    if get_origin(field.annotation) is Literal and len(get_args(field.annotation)) == 1:
        return False
    if field.default_factory and not makes_empty_container(field.default_factory):
        return False
    default = field.default_factory() if field.default_factory else field.default
    return type(value) is type(default) and (value == default) is True


@lru_cache(maxsize=1024)
def _has_one_way_alias(kind: Any) -> bool:
    """Whether the model, or one inside it, writes a field under a name that it does not read."""
    if not is_model(kind, or_class=True):
        return False
    kind.model_rebuild(raise_errors=False)  # It may name a class that was defined after it.
    return kind.__pydantic_complete__ and any(_one_way(kind.__pydantic_core_schema__, False))


def _one_way(schema: Any, by_name: bool) -> Iterator[bool]:
    if isinstance(schema, list | tuple):
        for each in schema:
            yield from _one_way(each, by_name)
    elif isinstance(schema, dict):
        if schema.get("type") == "model":
            config = schema.get("config", {})
            by_name = config.get("validate_by_name") or config.get("populate_by_name")
        elif schema.get("type") == "model-fields":
            for name, field in schema["fields"].items():
                written = field.get("serialization_alias", name)
                read = field.get("validation_alias", name)
                accepted = read in (written, [written]) or (
                    isinstance(read, list) and [written] in read
                )
                yield not (accepted or (by_name and written == name))
        yield from _one_way([each for key, each in schema.items() if key != "default"], by_name)
