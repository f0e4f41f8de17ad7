"""Logs what has failed for good, so that an error tracker makes one event of it."""

import logging
import sys
from collections.abc import Mapping

log = logging.getLogger("wakeline.worker")


def log_error_event(
    template: str, *values: str, error: BaseException | None, extra: Mapping[str, object]
) -> None:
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
