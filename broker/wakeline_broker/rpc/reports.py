"""The requests of the Heartbeat and Report streams.

Each `begin_*` checks a request and queues it for the store, and gives back how to await the
response. A request with nothing in it has no response.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from wakeline.v1 import worker_pb2
from wakeline_broker.contract import Beat, Failure, LeaseStatus, Reason, Success
from wakeline_broker.core import limits
from wakeline_broker.core.machine import Outcome, Verdict
from wakeline_broker.core.refusal import Refusal, invalid
from wakeline_broker.rpc import messages, tokens
from wakeline_broker.shell.broker import Broker

_STATUSES = {
    each: worker_pb2.LeaseStatus.Value(f"LEASE_STATUS_{each.name}") for each in LeaseStatus
}
_VERDICTS = {each: worker_pb2.Verdict.Value(f"VERDICT_{each.name}") for each in Verdict}
_FAILURES = {
    worker_pb2.OUTCOME_KIND_FAILED: Reason.FAILED,
    worker_pb2.OUTCOME_KIND_TIMED_OUT: Reason.TIMED_OUT,
    worker_pb2.OUTCOME_KIND_ABORTED: Reason.ABORTED,
    worker_pb2.OUTCOME_KIND_UNDECODABLE: Reason.UNDECODABLE,
}


def begin_heartbeat(
    broker: Broker, request: worker_pb2.HeartbeatRequest
) -> Callable[[], Awaitable[worker_pb2.HeartbeatResponse]] | None:
    if not request.beats:
        return None
    worker_id = limits.required_label("worker_id", request.worker_id)
    limits.batch("beats", request.beats)
    response = worker_pb2.HeartbeatResponse(lease_seconds=broker.runtime.lease_seconds)
    beats = []
    for index, beat in enumerate(request.beats):
        progress = checkpoint = None
        if beat.HasField("progress"):
            progress = limits.progress(beat.progress.fraction, beat.progress.message)
        if beat.HasField("checkpoint"):
            try:
                checkpoint = limits.content("checkpoint", beat.checkpoint)
            except Refusal as refusal:
                response.refusals[index].CopyFrom(messages.refusal(refusal))
        seq, attempt, stamp = tokens.read(beat.token)
        beats.append(Beat(seq, attempt, worker_id, progress, checkpoint, stamp))
    statuses = broker.leases.heartbeat(beats, request.ByteSize())

    async def finish() -> worker_pb2.HeartbeatResponse:
        response.statuses.extend(_STATUSES[status] for status in await statuses)
        return response

    return finish


def begin_report(
    broker: Broker, request: worker_pb2.ReportRequest
) -> Callable[[], Awaitable[worker_pb2.ReportResponse]] | None:
    if not request.outcomes:
        return None
    worker_id = limits.required_label("worker_id", request.worker_id)
    limits.batch("outcomes", request.outcomes)
    claim_id = request.regrant.claim_id
    slots = limits.integer("regrant.slots", request.regrant.slots, 0, len(request.outcomes))
    outcomes: dict[int, Success | Outcome] = {}
    refusals: dict[int, Refusal] = {}
    for index, message in enumerate(request.outcomes):
        try:
            outcome = outcomes[index] = _read_outcome(message, worker_id)
            if isinstance(outcome, Outcome):
                limits.content("output", message.output)
        except Refusal as refusal:
            refusals[index] = refusal
    decided = broker.leases.report(list(outcomes.values()), request.ByteSize())
    count = len(request.outcomes)

    async def finish() -> worker_pb2.ReportResponse:
        response = worker_pb2.ReportResponse()
        verdicts = [worker_pb2.VERDICT_RECORDED] * count
        for index, verdict in zip(outcomes, await decided, strict=True):
            if verdict is not Verdict.RECORDED:
                verdicts[index] = _VERDICTS[verdict]
        for index, refusal in refusals.items():
            if verdicts[index] == worker_pb2.VERDICT_RECORDED:
                verdicts[index] = worker_pb2.VERDICT_REFUSED
                response.refusals[index].CopyFrom(messages.refusal(refusal))
        response.verdicts.extend(verdicts)
        response.regranted = broker.claims.regrant(worker_id, claim_id, slots)
        return response

    return finish


def _read_outcome(message: worker_pb2.Outcome, worker_id: str) -> Success | Outcome:
    seq, attempt, stamp = tokens.read(message.token)
    kind, output = message.kind, message.output
    if kind == worker_pb2.OUTCOME_KIND_SUCCEEDED and len(output) <= limits.CONTENT_BYTES:
        content_type = limits.label("content_type", message.content_type)
        encoding = limits.label("encoding", message.encoding)
        return Success(seq, attempt, worker_id, output, content_type, encoding, stamp)

    outcome = partial(Outcome, seq, attempt, worker_id, stamp=stamp)
    match kind:
        case worker_pb2.OUTCOME_KIND_SUCCEEDED | worker_pb2.OUTCOME_KIND_OUTPUT_TOO_LARGE:
            refusal = limits.oversized("output", len(output) or message.output_size)
            return outcome(Reason.OUTPUT_TOO_LARGE, Failure("OutputTooLarge", str(refusal)))
        case worker_pb2.OUTCOME_KIND_SNOOZED:
            snooze = limits.duration("snooze_seconds", message.snooze_seconds)
            return outcome(Reason.SNOOZED, snooze=snooze)
        case worker_pb2.OUTCOME_KIND_HANDED_BACK:
            return outcome(Reason.HANDED_BACK)
        case worker_pb2.OUTCOME_KIND_CANCELLED:
            return outcome(Reason.CANCELLED)
    if kind not in _FAILURES:
        raise invalid("kind", kind, "a known outcome kind")
    if not message.HasField("failure"):
        return outcome(_FAILURES[kind], Failure(_FAILURES[kind], "no detail was given"))
    return outcome(_FAILURES[kind], messages.read_failure(message.failure))
