"""The process in which `wakeline dev` runs the app, so that a new one can load changed code.

Down its pipe go the app's name and options, the broker's address once the app has loaded, and
orders to stop. Up come the ids of the app's schedules, and the error that ends it, if any.
"""

import contextlib
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe

from wakeline import WakelineError
from wakeline.worker import logs
from wakeline.worker.loading import load_app
from wakeline.worker.options import Options, check_can_work
from wakeline.worker.process.worker_process import WorkerProcess
from wakeline.worker.running import stop_signals
from wakeline.worker.running.children import describe_exit


class DevWorker:
    """It keeps the terminal's input, so `breakpoint()` works in a handler."""

    def __init__(self, target: str, options: Options) -> None:
        self._pipe, theirs = Pipe()
        self._working = False
        self._schedules: frozenset[str] | None = None
        with theirs, stop_signals.held_back():
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self._send((target, options, logs.settings()))

    def check(self) -> frozenset[str] | None:
        """Returns the app's schedules once it has loaded. Raises WakelineError if it has ended."""
        status = self._process.poll()
        with contextlib.suppress(EOFError, OSError):
            while self._pipe.poll():
                if isinstance(news := self._pipe.recv(), str):
                    raise WakelineError(news)
                self._schedules = news
        if status is not None:
            raise WakelineError(f"the worker {describe_exit(status)}")
        return self._schedules

    def work(self, url: str) -> None:
        self._working = True
        self._send(url)

    def stop(self, now: bool) -> None:
        if self._working:
            self._send(now)
        else:
            self._process.kill()

    def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def close(self) -> bool:
        """Kills it if it still runs. Returns whether it had stopped in good order."""
        self._process.kill()
        self._pipe.close()
        return self._process.wait() == 0 or not self._working

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # `check` reports its end.
            self._pipe.send(message)


def _serve(pipe: Connection) -> None:
    target, options, log_settings = pipe.recv()
    with logs.inherited(log_settings):
        app = load_app(target)
    check_can_work(app.registry)
    try:
        pipe.send(frozenset(app.registry.schedules))
        app.url = pipe.recv()
    except (EOFError, OSError):
        return
    worker = WorkerProcess(app, target, options)

    def obey() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                worker.stop(pipe.recv())
        worker.stop(now=True)  # `wakeline dev` is dead.

    threading.Thread(target=obey, name="wakeline-orders", daemon=True).start()
    worker.run()


def _main(descriptor: int) -> None:
    stop_signals.disregard()  # Ctrl-C reaches both processes, and must count once.
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    try:
        _serve(pipe)
    except WakelineError as error:
        with contextlib.suppress(OSError):
            pipe.send(str(error))
        sys.exit(1)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
