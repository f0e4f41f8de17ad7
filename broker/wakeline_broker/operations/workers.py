"""What workers do, and what operators see of them."""

from collections.abc import AsyncGenerator, Awaitable, Sequence

from msgspec.structs import replace

from wakeline_broker.access import Permission
from wakeline_broker.contract import Beat, Declaration, LeaseStatus, Worker
from wakeline_broker.core import limits
from wakeline_broker.core.machine import Verdict
from wakeline_broker.core.refusal import invalid
from wakeline_broker.operations import scope
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.permissions import needs
from wakeline_broker.shell import cancels
from wakeline_broker.shell.claiming.carrying import Regrant
from wakeline_broker.shell.claiming.leasing import WorkerKind, with_journals
from wakeline_broker.shell.hints import Work
from wakeline_broker.shell.leases import Reported
from wakeline_broker.shell.wakeup import Wakeup


@needs(Permission.VIEW)
async def list_workers(caller: Caller) -> list[Worker]:
    workers = await caller.read(caller.store.workers, caller.runtime.now())
    if caller.limited:
        workers = await _serving(caller, workers)
    return sorted(workers, key=lambda worker: worker.id)


async def _serving(caller: Caller, workers: list[Worker]) -> list[Worker]:
    """Those that take jobs from the caller's queues, without what they tell of other queues."""
    own = caller.principal.queues or frozenset()
    names = {each.name for each in await caller.read(caller.store.counts) if each.queue in own}
    shown = []
    for worker in workers:
        if worker.queues and own.issuperset(worker.queues):
            shown.append(worker)
        elif shared := tuple(sorted(own.intersection(worker.queues or own))):
            taken = tuple(name for name in worker.names if name in names)
            shown.append(replace(worker, queues=shared, names=taken, schedules=()))
    return shown


@needs(Permission.WORK)
def claim(
    caller: Caller,
    worker_id: str,
    jobs: Sequence[Declaration],
    queues: Sequence[str],
    weights: Sequence[int],
    concurrency: int,
    schedules: Sequence[str],
    reads: Sequence[str] = (),
    keeps_journals: bool = False,
) -> tuple[Worker, WorkerKind]:
    """Lets a worker in. Gives who it is and what it may take, for `WorkerRegistry` and `Claims`."""
    meant = scope.queues_meant(caller, queues, "queues")
    if not (queues or weights):
        weights = [1] * len(meant)  # So that none of a limited caller's queues starves.
    worker_id = caller.own_id("hello.worker_id", worker_id)
    declarations: dict[str, Declaration] = {}
    for job in sorted(jobs, key=lambda job: job.name):
        if limits.required_label("hello.jobs.name", job.name) in declarations:
            raise invalid("hello.jobs.name", job.name, "declared only once")
        declarations[job.name] = job
    queues = limits.labels("hello.queues", meant, limits.DECLARATIONS)
    weights = tuple(limits.integer("hello.weights", weight, 1, 1000) for weight in weights)
    if weights and not len(weights) == len(queues) == len(meant):
        raise invalid("the number of hello.weights", len(weights), "that of distinct hello.queues")
    schedules = limits.labels("hello.schedules", schedules, limits.DECLARATIONS)
    reads = limits.labels("hello.reads", sorted(reads), limits.DECLARATIONS)
    # A worker in burst mode leaves when it finds nothing, so its first look must be fresh.
    caller.broker.claims.unread.forget()
    names, now = tuple(declarations), caller.runtime.now()
    worker = Worker(
        worker_id, names, queues, concurrency, now, now, schedules=schedules, reads=reads
    )
    claims_as = tuple(declarations.values())
    if keeps_journals and caller.broker.journals.supported:
        worker = replace(worker, keeps_journals=True)
        claims_as = with_journals(caller.broker.journals.store, claims_as)
    return worker, WorkerKind(claims_as, queues, weights, reads)


@needs(Permission.WORK)
def heartbeat(caller: Caller, beats: Sequence[Beat], size: int) -> Awaitable[list[LeaseStatus]]:
    """Queues the beats before it returns. Their worker's id must come from `Caller.own_id`."""
    return caller.broker.leases.heartbeat(beats, size)


@needs(Permission.WORK)
def nudges(caller: Caller, worker_id: str) -> AsyncGenerator[None, None]:
    """Yields whenever the worker should send a heartbeat, to hear of a cancel."""
    return cancels.nudges(caller.runtime.hints, caller.own_id("worker_id", worker_id))


@needs(Permission.WORK)
def report(
    caller: Caller, outcomes: Sequence[Reported], size: int, regrant: Regrant | None = None
) -> Awaitable[list[Verdict]]:
    """Queues the outcomes before it returns. Their worker's id must come from `Caller.own_id`."""
    return caller.broker.leases.report(outcomes, size, regrant)


@needs(Permission.WORK, Permission.OBSERVE)
async def hints(caller: Caller, queues: Sequence[str]) -> AsyncGenerator[list[str], None]:
    """An empty list at once, and then the queues that may have new work, as they come."""
    meant = scope.queues_meant(caller, queues, "queues")
    wanted = set(limits.labels("queues", meant, limits.DECLARATIONS))
    hinted: dict[str, None] = {}
    heard = Wakeup()

    def hear(work: Work | None) -> None:
        for queue in wanted if work is None else (queue for queue, _ in work):
            if (not wanted or queue in wanted) and len(hinted) < limits.DECLARATIONS:
                hinted[queue] = None
                heard.fire()

    with caller.runtime.hints.on_work(hear):
        while True:
            names = list(hinted)
            hinted.clear()
            yield names
            await heard.wait()
