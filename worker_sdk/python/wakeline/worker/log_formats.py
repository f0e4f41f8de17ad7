"""How the commands write a log record: as a readable line, or as JSON."""

import json
import logging
import math
from datetime import UTC, datetime

from wakeline import tracing
from wakeline.escaping import EscapingFormatter, TracebackFormatter, escape_json

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class TextFormatter(EscapingFormatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        job_id, attempt = vars(record).get("job_id"), vars(record).get("attempt")
        named = f"attempt {attempt} of job {job_id}" in record.message
        job = f" job={job_id} attempt={attempt}" if job_id and not named else ""
        source = f"[{record.process}] {record.name}{job}"
        return f"{self.formatTime(record)} {record.levelname} {source}: {record.message}"


class JsonFormatter(TracebackFormatter):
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
