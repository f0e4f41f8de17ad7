"""What `wakeline worker` does."""

from collections.abc import Iterable
from datetime import timedelta

from wakeline.limits import check_integer
from wakeline.worker.loading import load_app
from wakeline.worker.logs import log_to_stderr
from wakeline.worker.options import Options, check_has_work
from wakeline.worker.process.probes import answering
from wakeline.worker.process.signals import on_signals
from wakeline.worker.process.supervisor import Supervisor
from wakeline.worker.process.worker_process import WorkerProcess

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
) -> int:
    """Runs the app at `module:attribute` until SIGTERM or SIGINT, and returns an exit status.

    With `health_listen`, a HOST:PORT, it answers /livez and /readyz there.

    A second signal cuts the grace short. If a handler or a lifespan still holds up the loop well
    after the grace, this ends the process instead of returning. If a handler's thread is still
    stuck, the process ends 3 s after this returns. Raises WakelineError if the app cannot be
    loaded, or the broker refuses it.
    """
    options = Options.checked(queues, concurrency, grace, burst)
    check_integer("processes", processes, 1, MAX_PROCESSES)
    app = load_app(target, url=url)
    check_has_work(app.registry)
    log_to_stderr()
    if processes > 1:
        supervisor = Supervisor(target, app.url, options, processes)
        with on_signals(supervisor.stop), answering(health_listen, supervisor):
            return supervisor.run()
    worker = WorkerProcess(app, target, options)
    with on_signals(worker.stop), answering(health_listen, worker):
        worker.run()
    return 0
