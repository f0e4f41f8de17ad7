"""Runs an app's handlers and observers: `Worker` on your own loop, or `run` as a whole process."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["JobLogFilter", "Worker", "run"]

if TYPE_CHECKING:
    from wakeline.worker.logs import JobLogFilter
    from wakeline.worker.process.main import run
    from wakeline.worker.worker import Worker
else:
    # `import wakeline` needs only `context` from here, and the rest imports `wakeline.app`.
    _HOMES = {"JobLogFilter": "logs", "Worker": "worker", "run": "process.main"}

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
