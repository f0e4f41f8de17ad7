"""The process of the worker under test."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

SLOTS = 2
GRACE = 1
_SHOWN_BYTES = 2_000


class CannotRun(Exception):
    """The message is one line, with the cause and the remedy."""


class WorkerProgram:
    def __init__(self, command: Sequence[str], address: str, output: Path) -> None:
        # The user's own token or list of brokers must not reach it.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("WAKELINE_")} | {
            "WAKELINE_URL": address,
            "WAKELINE_CONCURRENCY": str(SLOTS),
            "WAKELINE_GRACE": str(GRACE),
        }
        self._output = output
        with output.open("wb") as file:
            try:
                self._process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
            except OSError as error:
                raise CannotRun(
                    f"cannot run {command[0]!r}: {error.strerror}; give a program after --"
                ) from None

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """Ends it with whatever it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def last_output(self) -> str:
        with self._output.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            return file.read(_SHOWN_BYTES).decode(errors="replace")
