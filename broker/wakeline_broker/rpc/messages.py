"""Between the shared messages and the contract's records. What comes in is checked here."""

from collections.abc import Iterable

from wakeline.v1 import observer_pb2, types_pb2
from wakeline_broker.contract import (
    Content,
    Failure,
    LostRange,
    Retry,
    State,
    Transition,
)
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal, invalid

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


def refusal(refused: Refusal) -> types_pb2.Refusal:
    return types_pb2.Refusal(
        reason=refused.cause,
        field=refused.field,
        message=str(refused),
        size=refused.size,
        limit=refused.limit,
    )


def failure(detail: Failure | None) -> types_pb2.Failure | None:
    if detail is None:
        return None
    return types_pb2.Failure(type=detail.type, message=detail.message, traceback=detail.traceback)


def content(body: Content | None) -> types_pb2.Content | None:
    if body is None:
        return None
    return types_pb2.Content(data=body.data, content_type=body.content_type, encoding=body.encoding)


def lost(span: LostRange | None) -> observer_pb2.LostRange | None:
    if span is None:
        return None
    return observer_pb2.LostRange(first=span.first, last=span.last, rewound=span.rewound)


def transition(each: Transition) -> types_pb2.Transition:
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
        failure=failure(each.failure),
    )
