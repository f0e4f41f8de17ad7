"""Writes and reads Pydantic's models, without importing Pydantic."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec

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
    by_alias = not (form.for_the_model and has_one_way_alias(kind))
    dump = partial(_dump, mode="json", round_trip=True, by_alias=by_alias)
    plain = _without_unset(model, dump) if form.omit_unset else dump(model)
    if _MASK in repr(plain) and (path := next(_secrets(model, kind.__name__), None)):
        raise ValueError(secret_advice(f"`{path}`"))
    return plain


def load_model(kind: Any, data: bytes) -> Any:
    return kind.model_validate_json(data, **({"by_name": True} if has_one_way_alias(kind) else {}))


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


def _dump(model: Any, **options: Any) -> Any:
    return model.model_dump(**options)


def _without_unset(model: Any, dump: Callable[..., Any]) -> Any:
    """Keeps every field if a union needs them to choose a class, or a serializer expects them."""
    if not (unset := _unset(model)):
        return dump(model)
    if not _may_need_every_field(model.__class__):
        return dump(model, exclude=unset)
    whole = dump(model)
    with suppress(ValueError):
        lean = dump(model, exclude=unset)
        if dump(load_model(type(model), msgspec.json.encode(lean))) == whole:
            return lean
    return whole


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
def _may_need_every_field(kind: type) -> bool:
    return any(
        node["type"] in ("union", "tagged-union")
        or (node["type"] == "model" and "serialization" in node)
        for node, _ in _nodes(schema_of(kind), {})
    )


@lru_cache(maxsize=1024)
def has_one_way_alias(kind: type) -> bool:
    """Whether the model, or one inside it, writes a field under a name that it does not read."""
    return not all(
        _reads_what_it_writes(name, field, config)
        for node, config in _nodes(schema_of(kind), {})
        if node["type"] == "model-fields"
        for name, field in node["fields"].items()
    )


def _reads_what_it_writes(name: str, field: dict[str, Any], config: dict[str, Any]) -> bool:
    written, read = field.get("serialization_alias", name), field.get("validation_alias", name)
    if written == name and (config.get("validate_by_name") or config.get("populate_by_name")):
        return True
    # What is read is a name, a path, or a choice of paths.
    return read in (written, [written]) or (isinstance(read, list) and [written] in read)


def schema_of(kind: Any) -> object:
    if not is_model(kind, or_class=True):
        return None
    kind.model_rebuild(raise_errors=False)  # It may name a class that was defined after it.
    return kind.__pydantic_core_schema__


def _nodes(schema: object, config: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each part of a core schema, with the configuration of the model that it belongs to."""
    if isinstance(schema, dict):
        if isinstance(schema.get("type"), str):
            config = schema.get("config", config)
            yield schema, config
        schema = [each for key, each in schema.items() if key not in ("default", "metadata")]
    if isinstance(schema, list | tuple):
        for each in schema:
            yield from _nodes(each, config)
