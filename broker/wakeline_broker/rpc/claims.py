"""The Claim stream."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from wakeline.v1 import worker_pb2
from wakeline_broker.contract import Declaration, Lease, Worker
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid, violation
from wakeline_broker.core.retry import JOB_RETRY
from wakeline_broker.rpc import job_messages, messages, tokens
from wakeline_broker.rpc.routing import Context
from wakeline_broker.rpc.streams import Outlet, Streams
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.claiming.leasing import WorkerKind
from wakeline_broker.shell.claiming.waiting_worker import WaitingWorker

_MESSAGE_BYTES = 3 * 1024 * 1024
_LEASE_OVERHEAD = 200 + 6 * limits.LABEL_BYTES
_ORIGIN_BYTES = 100 + limits.LABEL_BYTES + limits.HEADER_BYTES + 10 * limits.HEADERS


class ClaimStream:
    def __init__(
        self,
        broker: Broker,
        streams: Streams,
        requests: AsyncIterator[worker_pb2.ClaimRequest],
        context: Context,
    ) -> None:
        self._broker = broker
        self._streams = streams
        self._requests = requests
        self._outlet = Outlet(context, self._response)

    async def serve(self) -> None:
        first = await self._streams.run(self._first(), outlet=self._outlet)
        if first is None:
            return
        if not first.HasField("hello"):
            raise violation("hello", "the first message of a Claim stream must have a hello")
        worker, worker_kind = _read_hello(first.hello, self._broker.runtime.now())
        async with self._broker.presence.of(worker, lingers=first.immediate):
            await self._outlet.fill()
            serving = self._serve(first, worker.id, worker_kind, first.hello.claim_id)
            await self._streams.run(serving, outlet=self._outlet)

    async def _first(self) -> worker_pb2.ClaimRequest | None:
        return await anext(self._requests, None)

    async def _serve(
        self,
        request: worker_pb2.ClaimRequest | None,
        worker_id: str,
        worker_kind: WorkerKind,
        claim_id: int,
    ) -> None:
        while request and not request.slots and not request.immediate:
            request = await self._next()
        if request and not worker_kind.declarations:
            raise violation("hello.jobs", "a worker that asks for work must name it in hello.jobs")
        if request and request.immediate:
            await self._answer(request, worker_id, worker_kind)
        elif request:
            with self._broker.claims.waiting(worker_id, worker_kind, claim_id) as waiter:
                await self._streams.run(self._push(waiter), beside=self._grant(request, waiter))

    async def _next(self) -> worker_pb2.ClaimRequest | None:
        request = await anext(self._requests, None)
        if request and request.HasField("hello"):
            raise violation("hello", "only the first message of a Claim stream may have a hello")
        return request

    async def _grant(self, request: worker_pb2.ClaimRequest | None, waiter: WaitingWorker) -> None:
        while request:
            if request.immediate:
                raise _mixed()
            limits.integer("slots outstanding", waiter.slots + request.slots, 0, limits.SLOTS)
            waiter.grant(request.slots)
            request = await self._next()
        waiter.close()

    async def _push(self, waiter: WaitingWorker) -> None:
        while leases := await waiter.leases():
            await self._send(leases, self._responses(leases))

    async def _send(
        self, leases: Sequence[Lease], responses: Iterable[worker_pb2.ClaimResponse]
    ) -> None:
        """A message that began to go out may have arrived. The leases after it surely did not."""
        begun = 0
        try:
            for response in responses:
                begun += len(response.leases)
                await self._outlet.send(response)
        except BaseException:
            self._broker.leases.hand_back(leases[begun:])
            raise

    async def _answer(
        self, request: worker_pb2.ClaimRequest | None, worker_id: str, worker_kind: WorkerKind
    ) -> None:
        while request:
            if request.immediate:
                slots = limits.integer("slots", request.slots, 0, limits.SLOTS)
                leases, next_due = await self._broker.claims.immediate(
                    worker_id, worker_kind, slots
                )
                responses = list(self._responses(leases))
                responses[-1].answered = True
                if next_due is not None:
                    responses[-1].next_due_seconds = next_due
                await self._send(leases, responses)
            elif request.slots:
                raise _mixed()
            request = await self._next()

    def _response(self) -> worker_pb2.ClaimResponse:
        return worker_pb2.ClaimResponse(lease_seconds=self._broker.runtime.lease_seconds)

    def _responses(self, leases: Sequence[Lease]) -> Iterator[worker_pb2.ClaimResponse]:
        response, size = self._response(), 0
        for lease in leases:
            token = tokens.make(lease.seq, lease.attempt, lease.stamp)
            needs = len(lease.payload) + _LEASE_OVERHEAD + (_ORIGIN_BYTES if lease.origin else 0)
            if size and size + needs + len(lease.checkpoint or b"") > _MESSAGE_BYTES:
                yield response
                response, size = self._response(), 0
            if lease.checkpoint is not None:
                response.checkpoints.add(token=token, data=lease.checkpoint)
                size += len(lease.checkpoint)
                if size + needs > _MESSAGE_BYTES:
                    yield response
                    response, size = self._response(), 0
            size += needs
            response.leases.add(
                token=token,
                job_id=lease.job_id,
                name=lease.name,
                queue=lease.queue,
                key=lease.key,
                attempt=lease.attempt,
                payload=lease.payload,
                content_type=lease.content_type,
                encoding=lease.encoding,
                timeout_seconds=lease.timeout or 0,
                origin=job_messages.origin(lease.origin),
            )
        yield response


def _mixed() -> Exception:
    return violation("immediate", "a Claim stream takes waiting or immediate requests, not both")


def _read_hello(hello: worker_pb2.Hello, now: float) -> tuple[Worker, WorkerKind]:
    worker_id = limits.required_label("hello.worker_id", hello.worker_id)
    limits.integer("the number of hello.jobs", len(hello.jobs), 0, limits.DECLARATIONS)
    declarations: dict[str, Declaration] = {}
    for job in sorted(hello.jobs, key=lambda job: job.name):
        if limits.required_label("hello.jobs.name", job.name) in declarations:
            raise invalid("hello.jobs.name", job.name, "declared only once")
        declarations[job.name] = Declaration(
            job.name,
            messages.read_retry(job.retry) if job.HasField("retry") else JOB_RETRY,
            limits.duration("hello.jobs.timeout_seconds", job.timeout_seconds) or None,
        )
    queues = limits.labels("hello.queues", hello.queues, limits.DECLARATIONS)
    weights = tuple(limits.integer("hello.weights", weight, 1, 1000) for weight in hello.weights)
    if weights and not len(weights) == len(queues) == len(hello.queues):
        raise invalid("the number of hello.weights", len(weights), "that of distinct hello.queues")
    schedules = limits.labels("hello.schedules", hello.schedules, limits.DECLARATIONS)
    names = tuple(declarations)
    worker = Worker(worker_id, names, queues, hello.concurrency, now, now, schedules=schedules)
    return worker, WorkerKind(tuple(declarations.values()), queues, weights)
