"""JobService."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from wakeline.v1 import job_pb2, types_pb2
from wakeline_broker.contract import HistoryPolicy, NewJob, ParentOutput, Span
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.rpc import admission, job_cursors, job_messages, messages
from wakeline_broker.rpc.paging import fitting
from wakeline_broker.rpc.routing import Context, actor_of, scope_of
from wakeline_broker.rpc.streams import Outlet, Streams
from wakeline_broker.shell.actions import Selection
from wakeline_broker.shell.broker import Broker
from wakeline_protocol.bounds import SMALL_BYTES

_LONGEST_WAIT = 10.0
_LONGEST_WATCH = 30.0
_RELAY_WAIT = 0.05
_PART = 250


class JobService:
    def __init__(self, broker: Broker, streams: Streams) -> None:
        self._broker = broker
        self._streams = streams

    async def Enqueue(
        self, request: job_pb2.EnqueueRequest, context: Context
    ) -> job_pb2.EnqueueResponse:
        limits.batch("jobs", request.jobs)
        reader = job_messages.BatchReader(self._broker.runtime.now(), self._broker.runtime.clock.at)
        denied = await admission.jobs_denied(scope_of(self._broker, context), request.jobs)
        answers: dict[int, str | Refusal] = dict(denied)

        def read() -> Iterator[dict[int, NewJob]]:
            jobs: dict[int, NewJob] = {}
            numbered = enumerate(request.jobs)
            for index, message in (
                (e for e in numbered if e[0] not in denied) if denied else numbered
            ):
                if len(jobs) == _PART:
                    yield jobs
                    jobs = {}
                try:
                    jobs[index] = reader.read(message)
                except Refusal as refusal:
                    answers[index] = refusal
            yield jobs

        small = len(request.jobs) < _PART and request.ByteSize() <= SMALL_BYTES
        answers.update(await self._broker.jobs.enqueue(read(), small=small))
        response = job_pb2.EnqueueResponse()
        for index, answer in sorted(answers.items()):
            if isinstance(answer, Refusal):
                response.refused.add(index=index, refusal=messages.refusal(answer))
            else:
                response.duplicates.add(index=index, job_id=answer)
        return response

    async def EnqueueStream(
        self, requests: AsyncIterator[job_pb2.EnqueueStreamRequest], context: Context
    ) -> None:
        outlet = Outlet(context, job_pb2.EnqueueStreamResponse)

        async def answer() -> None:
            async for request in requests:
                response = await self.Enqueue(request.batch, context)
                del request  # Or a quiet stream would keep its last one.
                await outlet.send(job_pb2.EnqueueStreamResponse(batch=response))

        await self._streams.run(answer(), outlet=outlet)

    async def GetJob(
        self, request: job_pb2.GetJobRequest, context: Context
    ) -> job_pb2.GetJobResponse:
        described = await self._broker.jobs.describe(limits.job_id("id", request.id))
        return job_pb2.GetJobResponse(
            job=job_messages.job(described.job),
            timeline=map(messages.transition, described.timeline),
            history_off=self._broker.runtime.store.history_policy is HistoryPolicy.OFF,
            waiting_for=described.waiting_for,
        )

    async def GetPayload(
        self, request: job_pb2.GetPayloadRequest, context: Context
    ) -> job_pb2.GetPayloadResponse:
        payload = await self._broker.jobs.payload(limits.job_id("id", request.id))
        return job_pb2.GetPayloadResponse(payload=messages.content(payload))

    async def WaitJob(
        self, request: job_pb2.WaitJobRequest, context: Context
    ) -> job_pb2.WaitJobResponse:
        job_id = limits.job_id("id", request.id)
        seconds = min(limits.duration("wait_seconds", request.wait_seconds), _LONGEST_WAIT)
        try:
            job, output = await self._streams.run(self._broker.results.wait(job_id, seconds))
        except Refusal as refusal:
            if refusal.cause is not Cause.NOT_FOUND:
                raise
            if await self._broker.outbox_backlog.is_pending(job_id):
                await asyncio.sleep(min(seconds, _RELAY_WAIT))
                waiting = job_pb2.Job(id=job_id, state=types_pb2.STATE_SCHEDULED)
                return job_pb2.WaitJobResponse(job=waiting)
            # Its row may have been relayed since the first look.
            job, output = await self._streams.run(self._broker.results.wait(job_id, seconds))
        return job_pb2.WaitJobResponse(job=job_messages.job(job), output=messages.content(output))

    async def WatchJobs(
        self, request: job_pb2.WatchJobsRequest, context: Context
    ) -> job_pb2.WatchJobsResponse:
        limits.batch("ids", request.ids, limits.WATCHED)
        ids = [limits.job_id("ids", job_id) for job_id in request.ids]
        seconds = min(limits.duration("wait_seconds", request.wait_seconds), _LONGEST_WATCH)
        ended = await self._streams.run(self._broker.results.watch(ids, seconds))
        return job_pb2.WatchJobsResponse(ended_ids=ended)

    async def ListJobs(
        self, request: job_pb2.ListJobsRequest, context: Context
    ) -> job_pb2.ListJobsResponse:
        filter = job_messages.read_filter(request.filter)
        limit = limits.integer("limit", request.limit, 0, 1000) or 100
        feed = self._broker.feed
        span = await job_cursors.read(feed, request.cursor) or Span(
            oldest_first=request.oldest_first
        )
        found = await scope_of(self._broker, context).find(filter, span, limit)
        page = fitting(job_messages.job(job, traceback=False) for job in found.jobs)
        cut = len(page) < len(found.jobs)
        rest = span.beyond(found.jobs[len(page) - 1].seq) if cut else found.rest
        return job_pb2.ListJobsResponse(jobs=page, next_cursor=await job_cursors.make(feed, rest))

    async def ListParents(
        self, request: job_pb2.ListParentsRequest, context: Context
    ) -> job_pb2.ListParentsResponse:
        job = await self._broker.jobs.get(limits.job_id("id", request.id))
        start, count = messages.read_cursor(request.cursor), job.origin.parents if job.origin else 0
        parents = await self._broker.dependencies.parents(job.id, start) if start < count else []
        page = fitting(map(_parent, parents), len(parents))
        more = page and start + len(page) < count
        return job_pb2.ListParentsResponse(
            parents=page, next_cursor=str(start + len(page)) if more else ""
        )

    async def CancelJob(
        self, request: job_pb2.CancelJobRequest, context: Context
    ) -> job_pb2.CancelJobResponse:
        job_id = limits.job_id("id", request.id)
        done = await self._broker.actions.cancel(actor_of(context), Selection([job_id]))
        job = done.changed[0] if done.changed else await self._broker.jobs.get(job_id)
        return job_pb2.CancelJobResponse(job=job_messages.job(job))


def _parent(parent: ParentOutput) -> job_pb2.ListParentsResponse.Parent:
    return job_pb2.ListParentsResponse.Parent(
        job_id=parent.job_id,
        name=parent.name,
        step=parent.step,
        state=messages.STATES[parent.state] if parent.state else types_pb2.STATE_UNSPECIFIED,
        output=messages.content(parent.output),
    )
