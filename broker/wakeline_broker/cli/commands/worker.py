"""`wakeline worker`."""

from typing import Annotated

from cyclopts.validators import Number

from wakeline.worker import run
from wakeline_broker.cli.options import (
    AppLogFormat,
    AppLogLevel,
    Concurrency,
    Grace,
    ServedQueues,
    Target,
    Url,
    option,
    with_weights,
)
from wakeline_broker.cli.terminal import log_to_stderr


def worker(
    target: Target,
    /,
    *,
    url: Url = None,
    queues: ServedQueues = (),
    concurrency: Concurrency = 32,
    processes: Annotated[
        int, option("PROCESSES", "Worker processes to keep running.", validator=Number(gte=1))
    ] = 1,
    max_jobs: Annotated[
        int | None,
        option("MAX_JOBS", "Replace a process after this many jobs.", validator=Number(gte=1)),
    ] = None,
    max_memory: Annotated[
        str | None,
        option("MAX_MEMORY", "Replace a process that uses more, such as 2GB.", metavar="SIZE"),
    ] = None,
    grace: Grace = 25,
    burst: Annotated[bool, option("BURST", "Exit once nothing is due or running.")] = False,
    health_listen: Annotated[
        str | None, option("HEALTH_LISTEN", "A HOST:PORT at which to answer /livez and /readyz.")
    ] = None,
    log_level: AppLogLevel = None,
    log_format: AppLogFormat = None,
) -> int:
    """Run an app's handlers and observers until SIGTERM or Ctrl-C."""
    log_to_stderr(log_level, log_format)
    return run(
        target,
        url=url,
        queues=with_weights(queues),
        concurrency=concurrency,
        processes=processes,
        max_jobs=max_jobs,
        max_memory=max_memory,
        grace=grace,
        burst=burst,
        health_listen=health_listen,
    )
