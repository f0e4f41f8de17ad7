"""Models, records and subclasses arrive as they were sent, or are refused by name."""

import dataclasses
import enum
import math
import sys
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import attrs
import pytest
from django.utils.functional import lazystr
from pydantic import (
    AliasPath,
    BaseModel,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    model_serializer,
)

from wakeline import App, ArgumentMismatch, DefinitionError, OutputMismatch, Refused
from wakeline.codec import (
    Codec,
    Signature,
    decode_plain,
    encode_checkpoint,
    encode_plain_arguments,
)
from wakeline.entities import Entities
from wakeline.outbox import MemoryOutbox

BERLIN = ZoneInfo("Europe/Berlin")


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    role: str = Field("user", alias="Role")
    tags: list[str] = Field(default_factory=list)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Batch(BaseModel):
    first: Patch
    rest: list[Patch] = []
    by_id: dict[UUID, Patch] = {}


class Stamped(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    notes: list[str] = []
    pet: Dog | Cat = Field(discriminator="kind")


class Renamed(BaseModel):
    id: int = Field(0, serialization_alias="ID")
    size: int = Field(0, validation_alias=AliasPath("sizes", 0))
    both: int = Field(0, alias="Both")


class HoldsRenamed(BaseModel):
    inner: list[Renamed]


class Login(BaseModel):
    id: int = 1
    password: SecretStr = Field(min_length=12)


class Open(BaseModel, extra="allow"):
    id: int = 1


class Private(BaseModel):
    id: int = 1
    hash: SecretStr | None = Field(None, exclude=True)
    _seen: int = 0
    _made: UUID = PrivateAttr(default_factory=uuid4)

    def model_post_init(self, context):
        self._lock = threading.Lock()

    _lock: Any


@attrs.define(eq=False)
class Incomparable:
    x: int


@attrs.define
class Noted:
    note: Any = attrs.field(eq=False)


@dataclasses.dataclass
class Row:
    id: int
    note: Any = dataclasses.field(compare=False)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


def subclass(base):
    return type(f"My{base.__name__}", (base,), {})


Slug = subclass(str)


def changed(value, **attributes):
    for name, each in attributes.items():
        setattr(value, name, each)
    return value


def taking(annotation, serializer="json"):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation, "return": annotation}
    return Signature(handler, Codec.of(serializer).unless_default())


def as_argument(annotation, value, serializer="json"):
    signature = taking(annotation, serializer)
    data = signature.encode_arguments([value], {})
    return signature.decode_arguments(data, serializer)["value"]


def as_output(annotation, value, serializer="json"):
    signature = taking(annotation, serializer)
    return signature.decode_output(signature.encode_output(value), serializer)


def as_entity(kind, value):
    entity_type = Entities(App(), outbox=MemoryOutbox()).register(kind, "thing")
    return entity_type.read(entity_type.envelope("insert", value)).state


@pytest.mark.parametrize("serializer", ["json", "msgpack", "protobuf"])
@pytest.mark.parametrize(
    "value",
    [
        Patch(name="n"),
        Patch(email=None, Role="user", tags=[]),
        changed(Patch(), email="e"),
        Batch(first=Patch(), rest=[Patch(name="n"), Patch()], by_id={UUID(int=1): Patch(Role="r")}),
        RootModel[list[Patch]]([Patch(name="n")]),
        Open(more=None),
    ],
)
def test_the_unset_fields_of_an_argument_arrive_unset(value, serializer):
    [received] = as_argument(list[type(value) | None], [value], serializer)
    assert received.model_dump(exclude_unset=True) == value.model_dump(exclude_unset=True)
    assert received == value


def test_unset_fields_stay_unset_in_extra_keywords_and_in_a_call_by_name():
    def handler(**patches: Patch): ...

    signature, sent = Signature(handler), {"a": Patch(name="n")}
    assert signature.encode_arguments([], sent) == encode_plain_arguments(sent)
    assert decode_plain(encode_plain_arguments(sent)) == {"a": {"name": "n"}}


def test_an_unset_field_still_travels_if_the_reader_could_not_make_it_again():
    sent = Stamped(pet=Cat())
    sent.notes.append("added")
    received = as_argument(Stamped, sent)
    assert (received.id, received.notes, received.pet) == (sent.id, ["added"], Cat())
    assert "lives" not in received.pet.model_fields_set


def test_unset_fields_travel_if_a_union_or_a_serializer_needs_them():
    class Either(BaseModel):
        one: Open | Patch

    class Shouting(BaseModel):
        word: str = "hi"

        @model_serializer(mode="wrap")
        def shout(self, plain):
            return (fields := plain(self)) | {"loud": fields["word"].upper()}

    for sent in Either(one=Patch()), Shouting():
        assert as_argument(type(sent), sent) == sent
        assert decode_plain(encode_plain_arguments({"a": sent}))["a"] == sent.model_dump(
            by_alias=True
        )


@pytest.mark.parametrize("annotation", [Cat, Any])
def test_an_output_has_every_field_for_a_reader_without_the_model(annotation):
    assert decode_plain(taking(annotation).encode_output(Cat())) == {"kind": "cat", "lives": 9}


@pytest.mark.parametrize("trip", [as_argument, as_output])
@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Renamed, one := Renamed(id=1, sizes=[2], Both=3), one),
        (HoldsRenamed, many := HoldsRenamed(inner=[one]), many),
        (str, lazystr("hello"), "hello"),
        (dict, {"a": [lazystr("hello")]}, {"a": ["hello"]}),
        (Slug, Slug("a"), Slug("a")),
        (int, subclass(int)(7), 7),
        (bytes, subclass(bytes)(b"a"), b"a"),
        (Decimal, subclass(Decimal)("0.10"), Decimal("0.10")),
        (date, subclass(date)(2030, 1, 2), date(2030, 1, 2)),
        (timedelta, subclass(timedelta)(1, 2, 3), timedelta(1, 2, 3)),
        (
            datetime,
            subclass(datetime)(2025, 10, 26, 2, 30, tzinfo=BERLIN, fold=1),
            datetime(2025, 10, 26, 1, 30, tzinfo=UTC),
        ),
        (time, time(9, tzinfo=UTC), time(9, tzinfo=UTC)),
        (Access, Access.READ | Access.WRITE, Access(3)),
        (set[tuple[int, int]], {(1, 2)}, {(1, 2)}),
        (list[Row], [Row(1, {"a": (1,)})], [Row(1, None)]),
    ],
)
def test_a_value_arrives(trip, annotation, value, expected):
    received = trip(annotation, value)
    assert (received, type(received)) == (expected, type(expected))


@pytest.mark.parametrize("trip", [as_argument, as_output])
def test_a_copy_that_cannot_be_compared_arrives(trip):
    assert trip(Incomparable, Incomparable(4)).x == 4
    assert trip(Decimal, Decimal("sNaN")).is_snan()
    assert trip(Private, Private(id=4)).id == 4


def test_only_a_reader_that_lacks_the_model_gets_its_serialization_aliases():
    assert decode_plain(taking(Any).encode_output(Renamed(id=1)))["ID"] == 1
    assert as_entity(Renamed, Renamed(id=1)).id == 1


@pytest.mark.parametrize(
    ("annotation", "value", "said"),
    [
        (Login, Login(password="hunter2" * 2), r"`Login\.password` is a secret.*get_secret_value"),
        (SecretStr, SecretStr("hunter2"), "is a secret.*get_secret_value"),
        (Private, changed(Private(), _seen=3), r"\._seen` is 3 .* private attributes"),
        (Open, Open(day=date(2030, 1, 2)), r"\.day` is .* would arrive as '2030-01-02'"),
        (list[Row], [Row(1, date(2030, 1, 2))], r"\[0\]\.note` is .* would arrive as '2030"),
        (Row, Row(1, math.nan), "is nan"),
        (Noted, Noted({1}), r"\.note` is \{1\} but would arrive as \[1\]"),
        (set[float], {math.inf}, "is inf"),
        (time | None, time(9, tzinfo=BERLIN), "lose its zone"),
        (datetime, datetime(1880, 7, 1, tzinfo=BERLIN), "would arrive as"),
        (Cat, type("Cat", (Cat,), {"__module__": "pets"})(), r"pets\.Cat"),
        (type[Cat], Cat, "the class Cat"),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(annotation, value, said):
    for trip, refusal in (as_argument, ArgumentMismatch), (as_output, OutputMismatch):
        with pytest.raises(refusal, match=said) as caught:
            trip(annotation, value)
        assert "hunter2" not in str(caught.value)


def test_the_argument_that_cannot_be_encoded_is_named():
    def handler(first, second): ...

    with pytest.raises(ArgumentMismatch, match="in `second`, JSON cannot carry the type range"):
        Signature(handler).encode_arguments([1, [range(3)]], {})


@pytest.mark.parametrize(
    "send",
    [
        lambda login: encode_plain_arguments({"login": login}),
        lambda login: encode_plain_arguments({"login": login}, Codec.of("msgpack")),
        lambda login: as_output(Any, [login]),
        lambda login: as_entity(Login, login),
        encode_checkpoint,
    ],
)
def test_asterisks_never_travel_in_place_of_a_secret(send):
    with pytest.raises((ArgumentMismatch, OutputMismatch, ValueError, Refused), match="a secret"):
        send(Login(password="hunter2" * 2))


def test_asterisks_that_someone_typed_are_no_secret():
    assert as_argument(Patch, Patch(name="*" * 10)).name == "*" * 10


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ({"done": {1: True}}, r"checkpoint\['done'\]` is \{1: True\} but would arrive as \{'1'"),
        ([{1}], r"checkpoint\[0\]`"),
        (date(2030, 1, 2), "would arrive as '2030-01-02'; save lists"),
        (Row(1, None), "would arrive as {"),
    ],
)
def test_a_checkpoint_that_would_resume_as_something_else_is_refused(value, said):
    with pytest.raises(ValueError, match=said):
        encode_checkpoint(value)


def test_a_checkpoint_may_hold_a_tuple():
    assert encode_checkpoint({"at": (1, None)}) == b'{"at":[1,null]}'


def test_an_entity_is_refused_if_a_field_would_change_but_keeps_back_what_it_hides():
    with pytest.raises(Refused, match=r"`Row\.note` is \{1\} but would arrive as \[1\]"):
        as_entity(Row, Row(1, {1}))
    state = as_entity(Private, changed(Private(id=4, hash="*" * 10), _seen=3))
    assert (state.id, state.hash, state._seen) == (4, None, 0)
    Wider = dataclasses.make_dataclass("Wider", ["more"], bases=(Row,))
    assert as_entity(Row, Wider(1, "a", "b")).note == "a"


FORWARD = """
import os
from dataclasses import dataclass

@app.job("early")
def early(later: list[Later]) -> Later: ...

@app.job("never")
def never(value: Missing): ...

@app.job("dotted")
def dotted(value: os.Missing): ...

@app.observer("watch")
def watch(transition: Missing): ...

@dataclass
class Later:
    n: int
"""


# From Python 3.14 an annotation is lazy without the import.
@pytest.mark.parametrize(
    "heading", ["from __future__ import annotations", *[""] * (sys.version_info >= (3, 14))]
)
def test_an_unquoted_annotation_may_name_what_comes_later(heading):
    scope = {"app": App(), "__name__": __name__}
    exec(heading + FORWARD, scope)
    early, later = scope["early"], [scope["Later"](1)]
    assert early.definition.signature.decode_arguments(early.call(later).payload)["later"] == later
    with pytest.raises(ArgumentMismatch, match=r"\.using\(delay="):
        early.call(later, delay=1)
    for name in ("never", "dotted"):
        with pytest.raises(DefinitionError, match=r"Missing.*TYPE_CHECKING"):
            scope[name].call(1)
