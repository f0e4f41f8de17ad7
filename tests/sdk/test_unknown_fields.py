"""A field that a newer sender put inside a record is refused, and not dropped."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
import pydantic.dataclasses
import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    RootModel,
    computed_field,
    create_model,
    model_serializer,
    model_validator,
)
from typing_extensions import TypedDict

from wakeline import ArgumentMismatch
from wakeline.codec import Codec, Signature, signature

T = TypeVar("T")


@dataclass
class Line:
    n: int
    note: str = ""


@dataclass
class Tree:
    n: int
    below: "list[Tree]" = field(default_factory=list)


@dataclass
class Box(Generic[T]):
    held: T


@dataclass
class LenientLine:
    __pydantic_config__ = {"extra": "ignore"}  # noqa: RUF012
    n: int


@pydantic.dataclasses.dataclass(config={"extra": "allow"})
class OpenLine:
    n: int


class Row(TypedDict):
    n: int


class Pair(NamedTuple):
    line: Line


class Left(msgspec.Struct, tag=True):
    n: int


class Right(msgspec.Struct, tag=True):
    n: int
    new: int


class Packed(msgspec.Struct, array_like=True):
    n: int


class Model(BaseModel):
    n: int


class Branch(BaseModel):
    n: int
    below: "list[Branch]" = []


class Ignoring(BaseModel, extra="ignore"):
    n: int
    inner: Model | None = None


class Keeping(BaseModel, extra="allow"):
    n: int


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    new: int = 0


class Aliased(BaseModel):
    n: int = Field(0, alias="N")
    m: int = Field(0, alias="M", validation_alias=AliasChoices("M", AliasPath("deep", 0)))


class Computing(Model):
    @computed_field
    def double(self) -> int:
        return self.n * 2


class Renaming(Model):
    @model_validator(mode="before")
    @classmethod
    def rename(cls, data):
        return {"n" if name == "old" else name: value for name, value in data.items()}


class Migrating(BaseModel):
    n: int = 0
    on: bool = True

    @model_validator(mode="before")
    @classmethod
    def migrate(cls, data):
        if "old" in data:
            data["n"] = data.pop("old")
        if "off" in data:
            data["on"] = not data.pop("off")
        return data


class Splitting(Model):
    @model_validator(mode="before")
    @classmethod
    def split(cls, data):
        return data if "n" in data else {"n": int(data.get("text").split()[0])}


def without_old(data):
    return {name: value for name, value in data.items() if name != "old"}


class Discarding(Model):
    below: "list[Discarding]" = []

    @model_validator(mode="before")
    @classmethod
    def discard(cls, data, info):
        data.pop("old", None)
        return data


class Wrapping(Model):
    @model_validator(mode="wrap")
    @classmethod
    def discard(cls, data, handler):
        return handler(without_old(data))


class Cleaning(BaseModel):
    lines: Annotated[list[Model], BeforeValidator(lambda lines: list(map(without_old, lines)))]


def in_model(kind):
    return create_model("Holder", held=(kind, ...))


def taking(kind):
    def handler(value): ...

    handler.__annotations__ = {"value": kind}
    return Signature(handler)


def decode(kind, value, serializer):
    codec = Codec.of(serializer or None)
    return taking(kind).decode_arguments(codec.encode({"value": value}), serializer)["value"]


NEW = {"n": 1, "new": 2}
OLD = {"n": 1, "old": 2}
CONTAINERS = [
    (Line, NEW, ""),
    (Row, NEW, ""),
    (Model, NEW, ""),
    (Renaming, {"old": 1, "new": 2}, ""),
    (Migrating, {"old": 0, "new": 2}, ""),
    (Discarding, {"old": 0, **NEW}, ""),
    (Wrapping, {"old": 0, **NEW}, ""),
    (Cleaning, {"lines": [OLD, NEW]}, ".lines[1]"),
    (Line | None, NEW, ""),
    (list[Line], [{"n": 1}, NEW], "[1]"),
    (Sequence[Model], [NEW], "[0]"),
    (tuple[int, Line], [1, NEW], "[1]"),
    (tuple[Line, ...], [NEW], "[0]"),
    (dict[str, list[Model]], {"a": [NEW]}, ".a[0]"),
    (Pair, [NEW], "[0]"),
    (Box[Model], {"held": NEW}, ".held"),
    (Tree, {"n": 1, "below": [{"n": 1, "below": [NEW]}]}, ".below[0].below[0]"),
    (Branch, {"n": 1, "below": [{"n": 1, "below": [NEW]}]}, ".below[0].below[0]"),
    (Ignoring, {**NEW, "inner": NEW}, ".inner"),
    (RootModel[list[Model]], [NEW], "[0]"),
]
CAT = {"held": {"kind": "cat", "new": 2}}


@pytest.mark.parametrize("serializer", ["", "msgpack"])
@pytest.mark.parametrize(
    ("kind", "value", "path"),
    [
        *CONTAINERS,
        *((in_model(kind), {"held": value}, f".held{path}") for kind, value, path in CONTAINERS),
        (Left | Right, {"type": "Left", **NEW}, ""),
        (in_model(deque[Model]), {"held": [NEW]}, ".held[0]"),
        (in_model(Cat | Dog), CAT, ".held"),
        (in_model(Annotated[Cat | Dog, Field(discriminator="kind")]), CAT, ".held"),
    ],
)
def test_an_unknown_field_is_a_mismatch_that_says_where(kind, value, path, serializer):
    with pytest.raises(ArgumentMismatch) as caught:
        decode(kind, value, serializer)
    assert str(caught.value).endswith(f"unknown field `new` - at `$.value{path}`")


@pytest.mark.parametrize(("kind", "value"), [(Packed, [1, 2]), (Aliased, {"n": 1})])
def test_so_is_an_item_too_many_or_a_name_that_the_model_does_not_read(kind, value):
    with pytest.raises(ArgumentMismatch, match="unknown field"):
        decode(kind, value, "")


def test_so_is_one_inside_a_variable_keyword_argument():
    def handler(**lines: Line): ...

    with pytest.raises(ArgumentMismatch, match=r"`new` - at `\$.a`"):
        Signature(handler).decode_arguments(msgspec.json.encode({"a": NEW}))


@pytest.mark.parametrize("serializer", ["", "msgpack", "protobuf"])
@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Line, {"n": 1}, Line(1)),
        (LenientLine, NEW, LenientLine(1)),
        (OpenLine, NEW, OpenLine(1)),
        (Discarding, {**OLD, "below": [OLD]}, Discarding(n=1, below=[{"n": 1}])),
        (list[Wrapping], [OLD], [Wrapping(n=1)]),
        (Cleaning, {"lines": [OLD]}, Cleaning(lines=[{"n": 1}])),
        (Ignoring, NEW, Ignoring(n=1)),
        (Keeping, NEW, Keeping(**NEW)),
        (Box[Any], {"held": NEW}, Box(NEW)),
        (Left | Right, {"type": "Right", **NEW}, Right(1, 2)),
        (Aliased, {"N": 1, "deep": [2]}, Aliased(N=1, M=2)),
        (Computing, {"n": 1, "double": 2}, Computing(n=1)),
        (list[Renaming], [{"old": 1}, {"old": 2}], [Renaming(n=1), Renaming(n=2)]),
        (Migrating, {"old": 0}, Migrating()),
        (Migrating, {"off": False}, Migrating()),
        (Splitting, {"text": "1 apple"}, Splitting(n=1)),
        (
            RootModel[Cat | Dog],
            {"kind": "dog", "new": 2},
            RootModel[Cat | Dog](Dog(kind="dog", new=2)),
        ),
    ],
)
def test_a_field_that_is_read_kept_or_ignored_on_purpose_passes(kind, value, expected, serializer):
    assert decode(kind, value, serializer) == expected


def test_a_field_that_the_models_own_serializer_writes_is_known():
    class Stamping(Model):
        @model_serializer
        def stamp(self):
            return {"n": self.n, "new": 2}

    assert decode(Stamping, NEW, "") == Stamping(n=1)
    with pytest.raises(ArgumentMismatch, match="unknown field `newer`"):
        decode(Stamping, {**NEW, "newer": 3}, "")


@pytest.mark.parametrize(("kind", "value"), [(dict[str, int], NEW), (list[Line], [Line(1)])])
def test_plain_arguments_and_unchanged_dataclasses_are_decoded_once(kind, value, monkeypatch):
    data = taking(kind).encode_arguments([value], {})
    monkeypatch.delattr(signature, "decode_json")
    assert taking(kind).decode_arguments(data) == {"value": value}
