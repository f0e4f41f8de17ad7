"""Logs on standard error, readable or JSON, that say which attempt each line belongs to."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from wakeline import tracing
from wakeline.escaping import EscapingFormatter, escape_json
from wakeline.worker.context import RunningJob, running_job

LogFormat = Literal["text", "json"]

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class LogSettings(NamedTuple):
    level: int
    format: LogFormat | None
    """None if the application has set up logging itself."""


def fields_of(job: RunningJob) -> dict[str, object]:
    return {"job_id": job.id, "attempt": job.attempt, "job_name": job.name}


class JobLogFilter(logging.Filter):
    """Gives a handler's records `job_id`, `attempt` and `job_name`, which are None outside a job.

    A value that the caller passed in `extra` stands.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        job = running_job.get(None)
        fields = fields_of(job) if job else dict.fromkeys(("job_id", "attempt", "job_name"))
        for name, value in fields.items():
            vars(record).setdefault(name, value)
        return True


class _Text(EscapingFormatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        job_id, attempt = vars(record).get("job_id"), vars(record).get("attempt")
        named = f"attempt {attempt} of job {job_id}" in record.message
        job = f" job={job_id} attempt={attempt}" if job_id and not named else ""
        source = f"[{record.process}] {record.name}{job}"
        return f"{self.formatTime(record)} {record.levelname} {source}: {record.message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        if tracing.is_on():
            from wakeline.tracing.spans import current_ids

            line |= current_ids()
        for name, value in vars(record).items():
            if name not in _STANDARD and value is not None:
                line.setdefault(name, _scalar(value))
        return escape_json(json.dumps(line, ensure_ascii=False))


def _scalar(value: object) -> object:
    plain = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if plain else str(value)


def log_to_stderr(level: int | str = logging.INFO, format: LogFormat = "text") -> None:
    """Does nothing in a process that has set up logging already."""
    if logging.getLogger("wakeline.worker").hasHandlers():
        return
    handler = logging.StreamHandler()
    handler.addFilter(JobLogFilter())
    handler.setFormatter(_Json() if format == "json" else _Text())
    logging.basicConfig(level=level, handlers=[handler])


def settings() -> LogSettings:
    """What to pass on to a child process."""
    ours: dict[type, LogFormat] = {_Text: "text", _Json: "json"}
    formats = (ours.get(type(handler.formatter)) for handler in logging.getLogger().handlers)
    level = logging.getLogger("wakeline.worker").getEffectiveLevel()
    return LogSettings(level, next(filter(None, formats), None))


@contextmanager
def inherited(parent: LogSettings) -> Iterator[None]:
    """Around a child's import of the app, so that its set-up counts as it did in the parent."""
    if parent.format:
        log_to_stderr(parent.level, parent.format)
    yield
    log_to_stderr(parent.level)
