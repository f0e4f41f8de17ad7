"""Keeps users' text from acting on a terminal, in messages and in logs."""

import logging
import re
from contextlib import suppress

# Control characters, bidirectional overrides, line separators and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Spells out every character that a terminal would obey. The result is one line."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def escape_lines(text: str) -> str:
    return "\n".join(map(escape_controls, text.split("\n")))


def escape_json(document: str) -> str:
    """Does the same to compact JSON, without changing its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", document)


def escape_surrogates_in_traceback(record: logging.LogRecord) -> bool:
    """A logger's filter. A file or a stream of the app's would drop a record that has one."""
    if record.exc_info:
        with suppress(Exception):  # The log's handlers deal with that in their own way.
            text = logging.Formatter().formatException(record.exc_info)
            if (escaped := text.encode(errors="backslashreplace").decode()) != text:
                record.exc_text = escaped
    return True


class EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_lines(super().format(record))
