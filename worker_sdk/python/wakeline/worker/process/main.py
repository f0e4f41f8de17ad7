"""What `wakeline worker` does."""

import atexit
import contextlib
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta

from wakeline.limits import check_integer
from wakeline.worker.loading import load_app
from wakeline.worker.logs import log_to_stderr
from wakeline.worker.options import Options, check_can_work
from wakeline.worker.process.probes import answering
from wakeline.worker.process.signals import on_signals
from wakeline.worker.process.supervisor import Supervisor
from wakeline.worker.process.worker_process import WorkerProcess
from wakeline.worker.recycling import Recycling

MAX_PROCESSES = 1_000


def run(
    target: str,
    *,
    url: str | None = None,
    queues: Iterable[str] = (),
    concurrency: int = 32,
    processes: int = 1,
    grace: float | timedelta = 25.0,
    burst: bool = False,
    health_listen: str | None = None,
    max_jobs: int | None = None,
    max_memory: int | str | None = None,
) -> int:
    """Runs the app at `module:attribute` until a signal stops it, and returns an exit status.

    With `health_listen`, a HOST:PORT, it answers /livez and /readyz there. A process is replaced
    once it has run `max_jobs`, or uses more than `max_memory`, which is bytes or such as "2GB".

    A second signal cuts the grace short. If a handler or a lifespan still holds up the loop well
    after the grace, this ends the process instead of returning. If a handler's thread is still
    stuck, the process ends 3 s after this returns. Raises WakelineError if the app cannot be
    loaded, or the broker refuses it.

    To be rid of a handler that is stuck past its timeout, a lone process runs its command again.
    """
    options = Options.checked(queues, concurrency, grace, burst)
    options = replace(options, recycling=Recycling.checked(max_jobs, max_memory))
    check_integer("processes", processes, 1, MAX_PROCESSES)
    start_again = _command_as_started()
    app = load_app(target, url=url)
    check_can_work(app.registry)
    log_to_stderr()
    if processes > 1 or options.recycling:
        supervisor = Supervisor(target, app.url, options, processes)
        with on_signals(supervisor.stop), answering(health_listen, supervisor):
            return supervisor.run()
    worker = WorkerProcess(app, target, options, replace=start_again)
    with on_signals(worker.stop), answering(health_listen, worker):
        worker.run()
        if worker.needs_replacing:
            atexit._run_exitfuncs()  # An exec runs none, and error trackers flush in theirs.
        if worker.needs_replacing:  # A signal may have come meanwhile.
            start_again()
    return 0


def _command_as_started() -> Callable[[], None]:
    """An exec ends every thread and keeps the process id, so no service manager is needed."""
    folder, environment = os.getcwd(), dict(os.environ)

    def start_again() -> None:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os.chdir(folder)
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)

    return start_again
