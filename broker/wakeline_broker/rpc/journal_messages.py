"""Entries and signals, between the protocol's messages and the contract's records."""

from collections.abc import Sequence

from wakeline.v1 import journal_pb2 as pb
from wakeline.v1 import types_pb2
from wakeline_broker.contract import Content, Entry, EntryKind, EntryState, Signal, Subjob
from wakeline_broker.core import limits
from wakeline_broker.rpc import messages

_KINDS = {each: pb.EntryKind.Value(f"ENTRY_KIND_{each.name}") for each in EntryKind}
_STATES = {each: pb.EntryState.Value(f"ENTRY_STATE_{each.name}") for each in EntryState}


def read_content(field: str, message: types_pb2.Content) -> Content:
    return Content(
        limits.content(field, message.data),
        limits.label("content_type", message.content_type),
        limits.label("encoding", message.encoding),
    )


def entry(each: Entry, subjobs: Sequence[Subjob] = ()) -> pb.Entry:
    """Spelt out for speed, since every call is answered with one."""
    message = pb.Entry(
        position=each.position,
        name=each.name,
        number=each.number,
        kind=_KINDS[each.kind],
        state=_STATES[each.state],
        attempt=each.attempt,
        started_at=each.started_at,
        ended_at=each.ended_at or 0,
        until=each.until or 0,
    )
    if value := each.value:
        into = message.value
        into.data, into.content_type, into.encoding = value.data, value.content_type, value.encoding
    if each.failure:
        message.failure.CopyFrom(messages.from_record(types_pb2.Failure, each.failure))
    if each.subjob_count:
        message.subjob_count, message.subjobs_left = each.subjob_count, each.subjobs_left
        message.subjobs.extend(map(subjob, subjobs))
    return message


def subjob(each: Subjob) -> pb.Subjob:
    return messages.from_record(pb.Subjob, each)


def signal(each: Signal) -> pb.Signal:
    return messages.from_record(pb.Signal, each)
