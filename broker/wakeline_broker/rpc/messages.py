"""Between the shared messages and the contract's records. What comes in is checked here."""

from collections.abc import Iterable
from typing import Any, TypeVar

from google.protobuf.message import Message
from msgspec import Struct

from wakeline.v1 import observer_pb2, types_pb2
from wakeline_broker.contract import Content, Failure, LostRange, Retry, State, Transition
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal, invalid

M = TypeVar("M", bound=Message)

STATES = {state: types_pb2.State.Value(f"STATE_{state.name}") for state in State}
_BY_NUMBER = {number: state for state, number in STATES.items()}


def read_states(numbers: Iterable[types_pb2.State.ValueType]) -> frozenset[State]:
    try:
        return frozenset(_BY_NUMBER[number] for number in numbers)
    except KeyError as error:
        raise invalid("filter.states", error.args[0], "a known state") from None


def read_retry(message: types_pb2.RetryPolicy) -> Retry:
    return limits.retry(message.attempts, message.backoff_seconds, message.max_backoff_seconds)


def read_failure(message: types_pb2.Failure) -> Failure:
    return limits.failure(message.type, message.message, message.traceback)


def from_record(kind: type[M], record: Struct, /, **different: Any) -> M:
    """A field that is not given takes the value of the record's field of the same name."""
    return kind(**_same_fields(kind.DESCRIPTOR, record) | different)


def _same_fields(descriptor: Any, record: Struct) -> dict[str, Any]:
    fields = {}
    for field in descriptor.fields:
        value = getattr(record, field.name, None)
        if isinstance(value, Struct) and field.message_type:
            value = _same_fields(field.message_type, value)
        fields[field.name] = STATES[value] if isinstance(value, State) else value
    return fields


def refusal(refused: Refusal) -> types_pb2.Refusal:
    return types_pb2.Refusal(
        reason=refused.cause,
        field=refused.field,
        message=str(refused),
        size=refused.size,
        limit=refused.limit,
    )


def content(body: Content | None) -> types_pb2.Content | None:
    return from_record(types_pb2.Content, body) if body else None


def lost(span: LostRange | None) -> observer_pb2.LostRange | None:
    return from_record(observer_pb2.LostRange, span) if span else None


def transition(each: Transition) -> types_pb2.Transition:
    """Spelt out for speed, since every observer is sent each one."""
    return types_pb2.Transition(
        position=each.position,
        job_id=each.job_id,
        name=each.name,
        queue=each.queue,
        key=each.key,
        state=STATES[each.state],
        attempt=each.attempt,
        time=each.time,
        reason=each.reason,
        failure=from_record(types_pb2.Failure, each.failure) if each.failure else None,
    )
