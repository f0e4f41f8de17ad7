"""Arbitrary calls, made from the protocol's descriptors, so that a new call or field is covered."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from google.protobuf.message_factory import GetMessageClass
from hypothesis import strategies as st

from properties.field_values import values_of
from wakeline_broker.rpc.services import SERVICES

METHODS = {method.name: method for service in SERVICES for method in service.methods}

# Without these, a request is refused before it gets anywhere. Other fields are set now and then.
_NEEDED = {
    *("id", "ids", "name", "queue", "worker_id", "observer_id", "consumer_id", "schedule_id"),
    *("job_id", "token", "kind", "attempts", "per_seconds", "complete", "slots", "jobs", "job"),
    *("batch", "steps", "beats", "outcomes", "selection", "schedules", "queues", "failure"),
    *("hello", "subscription", "calls"),
}
_ONLY_FIRST = {"hello", "subscription"}
_ONLY_LATER = {"handled", "failure"}
# The fields of a NewJob that are refused, by the field that holds it.
_NOT_IN = {
    "jobs": {"step"},
    "steps": {"unique_key"},
    "job": {"id", "delay_seconds", "due_at", "after", "after_end", "unique_key", "step"},
}
_ROLL = st.sampled_from(range(20))
_TAILS = st.sampled_from([b"\xff", b"\x0a\x02\xc3\x28", b"\x0a\x7f", b"\x08\x01", b"\xf8\x07\x01"])
_ACTORS = st.sampled_from([b"me"] * 6 + [b"", b"\xff\xfe", b"a\0\n", b"x" * 255, b"\xff" * 255])


class Call(NamedTuple):
    method: str
    messages: list[bytes]
    actor: bytes = b""

    def __repr__(self):
        shown = [data if len(data) < 2000 else (data[:200], len(data)) for data in self.messages]
        return f"Call({self.method!r}, {shown}, {self.actor})"


class _Writer:
    """`edges` and `wrongs` say how many fields in twenty get such a value.

    The fields in `path` are always set, and the last gets a wrong value.
    """

    def __init__(self, draw, edges, wrongs, path):
        self._draw, self._edges, self._wrongs, self._path = draw, edges, wrongs, path

    def fill(self, message, unfit=()):
        kind = message.DESCRIPTOR
        choices = [list(oneof.fields) for oneof in kind.oneofs if len(oneof.fields) > 1]
        chosen = [
            self._draw(st.sampled_from([each for each in fields if each in self._path] or fields))
            for fields in choices
        ]
        for field in kind.fields:
            if field.name in unfit:
                odds = 1 if self._wrongs else 0
            elif field.name in _NEEDED or field in chosen or field in self._path:
                odds = 19 if self._wrongs else 20
            else:
                odds = 0 if any(field in fields for fields in choices) else 6
            if odds == 20 or (odds and self._draw(_ROLL) >= 20 - odds):
                self._set(message, field)
        return message

    def _set(self, message, field):
        unfit = _NOT_IN.get(field.name, ())
        slot = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            for _ in range(self._count()):
                if value.message_type:
                    self.fill(slot[self._value(key)])
                else:
                    slot[self._value(key)] = self._value(value)
        elif hasattr(slot, "add"):
            for _ in range(self._count()):
                self.fill(slot.add(), unfit)
        elif field.message_type:
            self.fill(slot, unfit).SetInParent()
        elif hasattr(slot, "extend"):
            slot.extend([self._value(field) for _ in range(self._count())])
            if self._draw(_ROLL) >= 20 - self._wrongs:
                slot.extend([slot[0]] * 32 if isinstance(slot[0], int) else map(str, range(32)))
        else:
            setattr(message, field.name, self._value(field))

    def _count(self):
        return self._draw(st.sampled_from([1, 1, 2, 3]))

    def _value(self, field):
        plain, edge, wrong = values_of(field)
        roll = 19 - self._draw(_ROLL)
        if roll < self._wrongs or field in self._path:
            return self._draw(wrong)
        return self._draw(edge if roll < self._wrongs + self._edges else plain)


def _paths(kind):
    """The way to each field that holds a value."""
    return [
        (field, *rest)
        for field in kind.fields
        for rest in (_paths(field.message_type) if field.message_type else [()])
    ]


@cache
def _one_path(method):
    """Each type is as likely as another, or the many strings would crowd out the numbers."""
    by_type = defaultdict(list)
    for path in _paths(method.input_type):
        by_type[path[-1].cpp_type].append(path)
    return st.one_of([st.sampled_from(paths) for paths in by_type.values()] or [st.just(())])


@st.composite
def _call(draw, method):
    edges, wrongs = draw(st.sampled_from([(0, 0), (0, 0), (0, 0), (4, 0), (8, 0), (16, 0), (4, 3)]))
    # One wrong value among plain ones, so that no other refusal hides a missing check.
    writer = _Writer(draw, edges, wrongs, () if edges else draw(_one_path(method)))
    count = draw(st.sampled_from([1, 1, 2, 2, 2, 3, 0])) if method.client_streaming else 1
    request = GetMessageClass(method.input_type)
    messages = [
        writer.fill(request(), _ONLY_FIRST if n else _ONLY_LATER).SerializeToString()
        for n in range(count)
    ]
    if messages and draw(_ROLL) == 19:
        messages[-1] = draw(st.binary() | _TAILS.map(lambda tail: messages[-1] + tail))
    return Call(method.name, messages, draw(_ACTORS))


@st.composite
def sessions(draw):
    """Each method once, and more often the more fields it has. Any call may be left out."""
    times = {m: min(1 + len(_paths(m.input_type)) // 4, 5) for m in METHODS.values()}
    methods = [method for method, count in times.items() for _ in range(count)]
    return [draw(_call(method)) for method in draw(st.permutations(methods)) if draw(_ROLL)]
