"""Asks before an action on every job that matches a filter, and notes when it asked."""

from collections.abc import Mapping

from msgspec.structs import asdict
from starlette.requests import Request

from wakeline_broker.contract import JobFilter
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid
from wakeline_broker.dashboard import wording
from wakeline_broker.operations.confirmations import Counted, Cutoff

ANSWER = "confirmed"
"""The form's field that says that the operator agreed, and to what."""

_LABELS = {
    "states": "State",
    "error": "Error contains",
    "error_group": "Error",
    "since": "Enqueued since",
    "until": "Enqueued before",
    "min_duration": "Ran at least",
    "max_duration": "Ran at most",
    "id_suffix": "Id ends with",
}


class Unconfirmed(Exception):
    """Ends an action, which runs again with `fields` added to its form if the operator agrees."""

    def __init__(self, verb: str, filter: JobFilter, count: Counted, now: float) -> None:
        jobs = wording.counted(count.jobs, "job")
        asks = f"{verb} the oldest {jobs}? More may match." if count.last_seq else f"{verb} {jobs}?"
        terms = [_term(name, value) for name, value in asdict(filter).items() if value]
        self.verb = verb
        self.question = "\n".join([asks, "", *terms, "", "Jobs that match later are left alone."])
        self.fields = {ANSWER: f"{now!r} {count.last_seq or limits.INT63}"}


def cutoff_of(request: Request, form: Mapping[str, str], now: float) -> Cutoff | None:
    """From the answer to `Unconfirmed`, or else from how long a button's own question was open."""
    try:
        if answer := form.get(ANSWER):
            time, last_seq = answer.split()
            return Cutoff(
                limits.instant(ANSWER, float(time)),
                limits.integer(ANSWER, int(last_seq), 1, limits.INT63),
            )
        if answer := request.headers.get("wakeline-waited"):
            return Cutoff(now - limits.duration(ANSWER, float(answer)))
    except ValueError:
        raise invalid(ANSWER, answer, "as the dashboard wrote it") from None
    return None


def _term(name: str, value: object) -> str:
    if isinstance(value, frozenset):
        value = " or ".join(wording.words(state).lower() for state in sorted(value))
    elif isinstance(value, float):
        value = wording.instant(value) if name in ("since", "until") else wording.duration(value)
    return f"{_LABELS.get(name) or wording.words(name.removesuffix('_id'))}: {value}"
