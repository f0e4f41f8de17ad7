"""Reads the shape of a Pydantic model from its core schema."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from wakeline.codec.pydantic_models import has_one_way_alias, schema_of
from wakeline.codec.serializers import dump_json
from wakeline.codec.shapes import Record, Reference, Shape, Validated, array_of, mapping_of, one_of

_RECORDS = ("model-fields", "dataclass-args", "typed-dict")
_VALIDATED = ("function-before", "function-wrap")
# Where each kind of wrapper keeps what it wraps.
_INNER = dict.fromkeys(
    ("model", "dataclass", "nullable", "default", "definitions", "function-after", *_VALIDATED),
    "schema",
) | {"lax-or-strict": "lax_schema", "json-or-python": "json_schema", "call": "arguments_schema"}


def shape_of_model(kind: type) -> Shape | None:
    return _Reader(has_one_way_alias(kind)).shape(schema_of(kind), {})


def _passed_on(node: Any, plain: Any) -> Any:
    """Runs one validator alone on a copy, and gives what it hands to the schema that it wraps."""
    from pydantic_core import SchemaValidator, core_schema

    passed: list[Any] = []
    alone = {**node, "schema": core_schema.no_info_plain_validator_function(passed.append)}
    with suppress(Exception):  # It may need the other fields, or a real result from that schema.
        SchemaValidator(alone).validate_json(dump_json(plain))
    return passed[-1] if passed else None


class _Reader:
    def __init__(self, by_name: bool) -> None:
        self._by_name = by_name
        self._definitions: dict[str, Any] = {}
        self._referred: dict[str, Reference] = {}

    def shape(self, node: Any, config: dict[str, Any]) -> Shape | None:
        if not isinstance(node, dict):  # Nor is the schema of a model that is not yet complete.
            return None
        kind, config = node["type"], node.get("config", config)
        self._definitions |= {each["ref"]: each for each in node.get("definitions", ())}
        if kind in _RECORDS:
            return self._record(node, config)
        if kind in _INNER:
            inner = self.shape(node[_INNER[kind]], config)
            if inner and kind in _VALIDATED:
                return Validated(inner, partial(_passed_on, node))
            return Validated(inner) if inner and node.get("custom_init") else inner
        if kind == "definition-ref":
            return self._referred_to(node["schema_ref"], config)
        if kind in ("list", "set", "frozenset", "deque", "generator"):
            return array_of([], self.shape(node.get("items_schema"), config))
        if kind == "tuple":
            items = [self.shape(each, config) for each in node["items_schema"]]
            if (variadic := node.get("variadic_item_index")) is None:
                return array_of(items)
            return array_of(items[:variadic], one_of(items[variadic:]))
        if kind in ("named-tuple", "arguments"):  # The second is an older Pydantic's.
            fields = node.get("fields") or node.get("arguments_schema", ())
            return array_of([self.shape(each["schema"], config) for each in fields])
        if kind in ("union", "tagged-union"):
            return self._union(node["choices"], config)
        return mapping_of(self.shape(node.get("values_schema"), config))

    def _referred_to(self, name: str, config: dict[str, Any]) -> Shape:
        if name not in self._referred:
            self._referred[name] = reference = Reference()
            reference.shape = self.shape(self._definitions.get(name), config)
        return self._referred[name]

    def _union(self, choices: Any, config: dict[str, Any]) -> Shape | None:
        listed = choices.values() if isinstance(choices, dict) else choices
        nodes = [each[0] if isinstance(each, tuple) else each for each in listed]
        shapes = [self.shape(node, config) for node in nodes]
        union = one_of(shapes)
        # A plain dict among the choices would keep every field, if it is the one that is chosen.
        keeps_all = any(node["type"] in ("any", "dict") for node in nodes)
        return Validated(union) if union and keeps_all else union

    def _record(self, node: dict[str, Any], config: dict[str, Any]) -> Record:
        says = "extra_fields_behavior" in config or node.get("extra_behavior") == "allow"
        record = Record(takes_others=says, others=self.shape(node.get("extras_schema"), config))
        fields = node["fields"]
        named = fields.items() if isinstance(fields, dict) else [(f["name"], f) for f in fields]
        for name, field in named:
            schema, paths = field["schema"], list(self._paths(name, field, config))
            shape, value = self.shape(schema, config), schema.get("schema", schema)
            for first, *deeper in paths:
                record.add(first, None if deeper else shape)
                if value["type"] == "literal" and not deeper:
                    record.tags[first] = [getattr(v, "value", v) for v in value["expected"]]
            if schema["type"] != "default" and field.get("required", True):
                record.required.append({path[0] for path in paths})
        for computed in node.get("computed_fields", ()):  # The reader works them out again.
            record.add(computed["property_name"])
            record.add(computed.get("alias", computed["property_name"]))
        return record

    def _paths(self, name: str, field: dict[str, Any], config: dict[str, Any]) -> Iterator[Any]:
        """An alias is a name, a path, or a choice of paths."""
        alias = field.get("validation_alias", name)
        if isinstance(alias, str):
            yield [alias]
        else:
            yield from alias if isinstance(alias[0], list) else [alias]
        if self._by_name or config.get("validate_by_name") or config.get("populate_by_name"):
            yield [name]
