"""Reads a search as people type and paste it."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from wakeline_broker.contract import JobFilter, State
from wakeline_broker.core import limits
from wakeline_broker.core.durations import parse_duration
from wakeline_broker.core.refusal import invalid
from wakeline_broker.dashboard.pages.fields import seconds
from wakeline_broker.dashboard.wording import as_meant

_LABELS = ("queue", "name", "key", "tag", "error", "workflow_id", "worker_id", "schedule_id")
_DURATIONS = ("min_duration", "max_duration")
FIELDS = (*_LABELS, *_DURATIONS, "error_group", "state", "since", "until", "within", "job")

_WHOLE_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}(?![0-9a-f])")
_SHORT_ID = re.compile(r"(?<![0-9a-z-])[0-9a-f]{8,12}(?![0-9a-z-])")


def typed_query(given: Mapping[str, str]) -> dict[str, str]:
    """The fields that are set, without the spaces around them. An error group is never typed."""
    query = {name: given.get(name, "") for name in FIELDS}
    query = {name: text if name == "error_group" else text.strip() for name, text in query.items()}
    return {name: text for name, text in query.items() if text}


def job_filter(fields: Mapping[str, str], now: float) -> JobFilter:
    state, within = fields.get("state"), seconds(fields, "within")
    if state and state not in list(State):
        raise invalid("state", state, f"one of {', '.join(State)}")
    given: dict[str, Any] = {name: as_meant(fields.get(name, "")) for name in _LABELS}
    given |= {name: _duration(name, fields[name]) for name in _DURATIONS if fields.get(name)}
    since, until = (instant(name, fields.get(name, ""), now) for name in ("since", "until"))
    if until and until <= since:
        raise invalid("until", fields["until"], f"later than {fields['since']!r}")
    if given.get("max_duration", math.inf) < given.get("min_duration", 0):
        least = fields["min_duration"]
        raise invalid("max_duration", fields["max_duration"], f"at least {least!r}")
    return JobFilter(
        frozenset([State(state)] if state else []),
        error_group=fields.get("error_group", ""),
        since=max(since, now - within) if within else since,
        until=until,
        id_suffix=_pasted_id(fields["job"]) if fields.get("job") else "",
        **given,
    )


def _pasted_id(text: str) -> str:
    """A whole id or the end of one, from among quotes, a URL or a line of a log."""
    if whole := _WHOLE_ID.findall(text.lower()):
        return str(UUID(whole[-1]))
    if short := _SHORT_ID.findall(text.lower()):
        return str(short[-1])
    raise invalid("the job's id", text, "a whole id, its last 8 characters, or the job's address")


def _duration(name: str, text: str) -> float:
    try:
        if duration := parse_duration(text):
            return limits.duration(name, duration)
    except ValueError:
        pass
    raise invalid(name, text, "a duration above 0, such as 500ms, 30s or 5m")


def instant(name: str, text: str, now: float) -> float:
    """An age, or a time, which is in UTC unless it has an offset. 0 if there is no text."""
    if not text:
        return 0.0
    try:
        if text[-1].islower():
            at = now - parse_duration(text.removesuffix("ago"))
        else:
            time = datetime.fromisoformat(text.removesuffix("UTC").strip())
            at = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise invalid(name, text, "an age such as 2h, or a time such as 2025-03-30 14:00") from None
    return max(at, 1.0)  # 0 would be no bound at all.
