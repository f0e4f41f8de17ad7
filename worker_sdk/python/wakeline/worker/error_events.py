"""Logs what has failed for good, so that an error tracker makes one event of it."""

import logging
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from wakeline.escaping import escape_surrogates_in_traceback

log = logging.getLogger("wakeline.worker")
log.addFilter(escape_surrogates_in_traceback)


@contextmanager
def despite_log_handlers() -> Iterator[None]:
    """`logging` lets a handler's exception through, and a failure must be reported all the same."""
    try:
        yield
    except Exception:
        traceback.print_exc()


def log_error_event(
    template: str, *values: str, error: BaseException | None, extra: Mapping[str, object]
) -> None:
    with despite_log_handlers():
        log.error(template, *values, exc_info=error, extra=extra, stacklevel=2)
    # Sentry 1 and 2 follow the log by default. Sentry 3 does only if the app has asked it to.
    sentry = sys.modules.get("sentry_sdk")
    if not sentry or not hasattr(sentry, "get_client"):
        return
    if sentry.get_client().get_integration("logging") is None:
        message = template % values
        if error is None:
            sentry.capture_message(message, level="error", extras=dict(extra))
        else:
            sentry.capture_exception(error, extras={**extra, "log": message})
