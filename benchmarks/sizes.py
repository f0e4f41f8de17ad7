"""How large each measurement is."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Jobs = Annotated[int, Parameter(validator=validators.Number(gte=100))]
Seconds = Annotated[float, Parameter(validator=validators.Number(gt=0))]


@Parameter(name="*")
@dataclass(frozen=True)
class Sizes:
    """The sizes that the rows share.

    Parameters
    ----------
    jobs
        Jobs in a drain or a bulk enqueue. Slower settings and peers get a fixed share of them.
    slots
        The concurrency of Wakeline's tuned worker.
    threads
        The same, with a `def` handler.
    seconds
        How long one-by-one enqueues and delays are sampled. Idling lasts five times as long.
    backlog
        Jobs in the long backlog, and finished jobs in `finished` and `searches`.
    blocked
        Jobs of each kind that a worker cannot take, and suspended jobs. The keys are a tenth.
    crowd
        Queues with nothing to start, and waiting callers. Paused and limited queues are a tenth.
    workers
        Connected workers.
    hold
        Seconds for which an old snapshot is held.
    minutes
        The length of the sustained run.
    rate
        Jobs a second in the sustained run.
    """

    jobs: Jobs = 100_000
    slots: Count = 4_000
    threads: Count = 200
    seconds: Seconds = 2
    backlog: Jobs = 5_000_000
    blocked: Jobs = 1_000_000
    crowd: Count = 10_000
    workers: Count = 2_000
    hold: Seconds = 30
    minutes: Seconds = 10
    rate: Jobs = 3_000
