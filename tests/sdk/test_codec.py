import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

import msgspec
import pydantic
import pytest

from wakeline import ArgumentMismatch, DefinitionError, OutputMismatch, Undecodable
from wakeline.codec import Signature


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: float


@dataclass
class Point3(Point):
    z: float


@dataclass(eq=False)
class Incomparable:
    x: int


class Size(msgspec.Struct):
    width: int


class Order(pydantic.BaseModel, strict=True):
    at: datetime
    count: int = pydantic.Field(1, alias="n")


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def taking(annotation):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation, "return": annotation}
    return Signature(handler)


def resize(path: str, width: int = 256, *, crop: bool = False): ...


def early(later: "list[Later]"): ...


EARLY = Signature(early)


@dataclass
class Later:
    n: int


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Point, Point(1.5)),
        (Size, Size(3)),
        (Order | None, Order(at=datetime(2030, 1, 2, tzinfo=UTC))),
        (list[Order], [Order(at=datetime(2030, 1, 2, tzinfo=UTC), n=4)]),
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (UUID, UUID(int=7)),
        (Decimal, Decimal("0.10")),
        (Colour, Colour.RED),
        (bytes, b"\x00\xff"),
        (Path, Path("a/b")),
        (int, 2**100 + 1),
        (Any, {"n": [-(2**100) - 1, 0.1, None, "null \U0001f600"]}),
        (object, "anything"),
        (dict[int, frozenset[str]], {1: frozenset("a")}),
        (tuple[int, str], (1, "a")),
    ],
)
def test_arguments_and_outputs_are_rebuilt_from_annotations(annotation, value):
    signature = taking(annotation)
    argument = signature.decode_arguments(signature.encode_arguments([value], {}))["value"]
    output = signature.decode_output(signature.encode_output(value))
    assert argument == output == value
    assert type(argument) is type(output) is type(value)


@pytest.mark.parametrize(
    ("annotation", "value", "said"),
    [
        (float, math.nan, "JSON cannot carry"),
        (float | None, math.inf, "JSON cannot carry"),
        (Any, {"a": [math.nan]}, r"\['a'\]\[0\]` is nan"),
        (float, 2**70 + 1, "would arrive as"),
        (str, "\ud800", "surrogate"),
        (Any, datetime(2030, 1, 1, tzinfo=UTC), "would arrive as '2030"),
        (Any, b"bytes", "would arrive as"),
        (dict, {1: "a"}, "would arrive as {'1'"),
        (bytes, "abcd", "would arrive as"),
        (Point, Point3(1, 2), "would arrive as"),
        (Login, Login(password="hunter2"), r"\.password"),
        (int, "1", "Expected `int`, got `str`"),
        (int, True, "Expected `int`, got `bool`"),
        (Annotated[int, msgspec.Meta(gt=0)], 0, ">= 1"),
        (Any, object(), "cannot carry the type object"),
        (float, Decimal("1.1"), "which has the type Decimal$"),
        (date, datetime(2030, 1, 1, tzinfo=UTC), "which has the type datetime$"),
        (list[int], [1] * 10 + [UUID(int=1)], r"\[10\]`, which has the type UUID$"),
        (Point, Point(Decimal(1)), r"\.x`, which has the type Decimal$"),
    ],
)
def test_a_value_that_would_not_arrive_unchanged_is_refused(annotation, value, said):
    with pytest.raises(ArgumentMismatch, match=said):
        taking(annotation).encode_arguments([value], {})
    if annotation is not Any:
        with pytest.raises(OutputMismatch, match=said):
            taking(annotation).encode_output(value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Sequence[int], (1, 2)),
        (float, 1),
        (str, type("SafeString", (str,), {})("a")),
        (Incomparable, Incomparable(1)),
        (Decimal, Decimal("NaN")),
    ],
)
def test_a_faithful_copy_need_not_compare_equal(annotation, value):
    assert taking(annotation).encode_arguments([value], {}).startswith(b'{"value":')


def test_an_output_without_an_annotation_arrives_as_json_values_but_never_loses_a_nan():
    signature = Signature(resize)
    assert signature.decode_output(signature.encode_output(Point(1.5))) == {"x": 1.5}
    assert signature.encode_output(None) == b""
    assert signature.decode_output(b"") is None
    with pytest.raises(OutputMismatch, match="nan"):
        signature.encode_output([Point(math.nan)])


def test_arguments_travel_by_name_and_defaults_stay_with_the_handler():
    signature = Signature(resize)
    data = signature.encode_arguments(["cat.png"], {"crop": True})
    assert data == b'{"path":"cat.png","crop":true}'
    assert signature.decode_arguments(data) == {"path": "cat.png", "crop": True}


@pytest.mark.parametrize(
    ("args", "kwargs", "said"),
    [
        ((), {}, "missing required field `path`"),
        (("a", 1, True), {}, "too many positional"),
        (("a",), {"path": "b"}, "multiple values"),
        (("a",), {"height": 1}, "unknown field `height`"),
    ],
)
def test_a_call_that_python_would_refuse_is_refused(args, kwargs, said):
    with pytest.raises(ArgumentMismatch, match=said):
        Signature(resize).encode_arguments(args, kwargs)


def test_extra_keywords_are_rebuilt_from_their_annotation():
    def handler(a: int = 0, **rest: Decimal): ...

    signature = Signature(handler)
    data = signature.encode_arguments([], {"rest": Decimal(1), "b": Decimal(2)})
    assert signature.decode_arguments(data) == {"rest": Decimal(1), "b": Decimal(2)}
    with pytest.raises(ArgumentMismatch):
        signature.decode_arguments(b'{"b": []}')


@pytest.mark.parametrize(
    ("data", "content_type", "encoding"),
    [
        (b"{", "", ""),
        (b'{"path": 1, oops', "", ""),
        (b'{"path": "\xff"}', "", ""),
        (b"[" * 100_000, "", ""),
        (b'{"path": "a"}', "application/x-pickle", ""),
        (b'{"path": "a"}', "", "gzip"),
    ],
    ids=["cut", "misfit-then-garbage", "not-utf8", "deep", "content-type", "encoding"],
)
def test_bytes_that_no_worker_could_read_are_undecodable(data, content_type, encoding):
    with pytest.raises(Undecodable):
        Signature(resize).decode_arguments(data, content_type, encoding)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"path": 1}', b'{"path": "a", "new": 1}'])
def test_json_that_a_newer_handler_might_take_is_only_a_mismatch(data):
    with pytest.raises(ArgumentMismatch):
        Signature(resize).decode_arguments(data, "application/json; charset=utf-8")


def test_an_annotation_may_name_a_class_that_is_defined_later():
    assert EARLY.decode_arguments(b'{"later": [{"n": 1}]}') == {"later": [Later(1)]}


def test_an_annotation_that_never_resolves_is_named():
    with pytest.raises(DefinitionError, match=r"Missing.*TYPE_CHECKING"):
        taking("Missing").encode_arguments([1], {})
