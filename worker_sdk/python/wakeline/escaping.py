"""Keeps users' text from acting on a terminal, in messages and in logs."""

import logging
import re
from contextlib import suppress
from typing import Any

from wakeline.tracebacks import format_exception

# Control characters, bidirectional overrides, line separators and lone surrogates.
_IN_A_LINE = "\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_ACTIVE = re.compile(f"[\n{_IN_A_LINE}]")
_ACTIVE_IN_A_LINE = re.compile(f"[{_IN_A_LINE}]")


def escape_controls(text: str) -> str:
    """Spells out every character that a terminal would obey. The result is one line."""
    return _ACTIVE.sub(_spell_out, text)


def escape_lines(text: str) -> str:
    return _ACTIVE_IN_A_LINE.sub(_spell_out, text)


def _spell_out(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def escape_json(document: str) -> str:
    """Does the same to compact JSON, without changing its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", document)


def escape_surrogates_in_traceback(record: logging.LogRecord) -> bool:
    """A logger's filter. A file or a stream of the app's would drop a record that has one."""
    if record.exc_info:
        with suppress(Exception):  # The log's handlers deal with that in their own way.
            text = _PLAIN.formatException(record.exc_info)
            if (escaped := text.encode(errors="backslashreplace").decode()) != text:
                record.exc_text = escaped
    return True


class TracebackFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        if ei[1] is None:
            return super().formatException(ei)
        return format_exception(ei[1], ei[2]).removesuffix("\n")


_PLAIN = TracebackFormatter()


class EscapingFormatter(TracebackFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_lines(super().format(record))
