"""Keeps the worker of `wakeline dev` on the latest code."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from wakeline import WakelineError
from wakeline.worker.options import Options
from wakeline.worker.process.worker_process import EXIT_SECONDS
from wakeline_broker.cli.dev.worker import DevWorker
from wakeline_broker.cli.terminal import CommandError, say

_TICK_SECONDS = 0.1
# An idle worker has stopped by then, so a longer wait needs explaining.
_PROMPT_SECONDS = 2.0


class Reloader:
    """Runs one worker at a time. Only `stop` may be called from another thread."""

    def __init__(self, target: str, options: Options, *, watch: bool) -> None:
        self._target = target
        self._options = options
        self._watch = watch
        self._edits = _edits(Path.cwd()) if watch else _no_edits()
        self._stopping = False
        self._worker: DevWorker | None = None

    def stop(self, now: bool) -> None:
        self._stopping = True
        if worker := self._worker:
            worker.stop(now)

    def load(self) -> bool:
        """Loads the app, or raises why it cannot. Returns False if it is stopped first."""
        next(self._edits)  # The watch begins first, so that no edit is missed.
        self._worker = DevWorker(self._target, self._options)
        while not self._stopping:
            if self._worker.check() is not None:
                return True
            time.sleep(_TICK_SECONDS / 2)
        return False

    def run(self, url: str, on_load: Callable[[frozenset[str]], None]) -> int:
        """Works until it is stopped. `on_load` gets the schedules of each version of the app."""
        loading = True
        while not self._stopping:
            try:
                if self._worker and (schedules := self._worker.check()) is not None and loading:
                    loading = False
                    self._worker.work(url)
                    on_load(schedules)
            except WakelineError as error:
                if self._stopping:
                    break
                if not self._watch:
                    raise
                say(f"error: {error}")
                self.end_worker()
                say("Jobs wait until you save a Python file, which starts the worker again.")
            if edited := next(self._edits):
                say(f"Reloading, as {edited} changed.")
                self.end_worker()
                self._worker, loading = DevWorker(self._target, self._options), True
        return 0 if self.end_worker() else 1

    def end_worker(self) -> bool:
        """Returns whether it stopped in good order."""
        if not (worker := self._worker):
            return True
        worker.stop(now=False)
        if not worker.ends_within(_PROMPT_SECONDS):
            say(f"Waiting for the worker, whose jobs have {self._options.grace:g} s to finish.")
            worker.ends_within(self._options.grace + EXIT_SECONDS)
        self._worker = None
        return worker.close()


def _edits(folder: Path) -> Iterator[Path | None]:
    """Yields several times a second: a Python file that has changed, or None."""
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    # With a filter of its own, watchfiles would yield nothing while the database is busy.
    batches = watchfiles.watch(
        folder,
        watch_filter=None,
        debounce=300,
        rust_timeout=int(_TICK_SECONDS * 1000),
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        for batch in batches:
            paths = (Path(path).relative_to(folder) for _, path in batch)
            yield min(filter(_is_source, paths), default=None)
    except (OSError, RuntimeError) as error:
        remedy = "start in a smaller folder, or pass --no-reload"
        raise CommandError(f"cannot watch {folder} for changes ({error}); {remedy}") from None


def _no_edits() -> Iterator[None]:
    while True:
        yield None
        time.sleep(_TICK_SECONDS)


def _is_source(path: Path) -> bool:
    foreign = (part[0] == "." or part in ("site-packages", "node_modules") for part in path.parts)
    return path.suffix == ".py" and not any(foreign)
