"""AdminService."""

from collections.abc import Awaitable, Callable
from functools import partial

from wakeline.v1 import admin_pb2 as pb
from wakeline.v1 import observer_pb2
from wakeline_broker.core import limits
from wakeline_broker.operations import audit_log, bulk, observers, search, workers
from wakeline_broker.operations.caller import Caller
from wakeline_broker.operations.confirmations import Cutoff
from wakeline_broker.rpc import job_messages, messages, paging
from wakeline_broker.rpc.messages import from_record
from wakeline_broker.rpc.service import Service

_AUDIT_PAGE = 200

_audit = partial(from_record, pb.AuditRecord)
_worker = partial(from_record, pb.Worker)
_dead_delivery = partial(from_record, pb.DeadDelivery)


class AdminService(Service):
    async def CancelJobs(self, request: pb.CancelJobsRequest) -> pb.CancelJobsResponse:
        return pb.CancelJobsResponse(outcome=await self._act(bulk.cancel_jobs, request.selection))

    async def RequeueJobs(self, request: pb.RequeueJobsRequest) -> pb.RequeueJobsResponse:
        requeue = partial(bulk.requeue_jobs, spread=request.spread_seconds)
        return pb.RequeueJobsResponse(outcome=await self._act(requeue, request.selection))

    async def DeleteJobs(self, request: pb.DeleteJobsRequest) -> pb.DeleteJobsResponse:
        return pb.DeleteJobsResponse(outcome=await self._act(bulk.delete_jobs, request.selection))

    async def ListErrorGroups(
        self, request: pb.ListErrorGroupsRequest
    ) -> pb.ListErrorGroupsResponse:
        groups = await search.list_error_groups(self.caller, request.queue)
        return pb.ListErrorGroupsResponse(groups=(from_record(pb.ErrorGroup, g) for g in groups))

    async def ListAudit(self, request: pb.ListAuditRequest) -> pb.ListAuditResponse:
        before = paging.read_cursor(request.cursor) or limits.INT63
        records = await audit_log.list_audit(self.caller, before, _AUDIT_PAGE + 1)
        page, cursor = paging.page(records, lambda record: record.seq, _audit, _AUDIT_PAGE)
        return pb.ListAuditResponse(records=page, next_cursor=cursor)

    async def ListWorkers(self, request: pb.ListWorkersRequest) -> pb.ListWorkersResponse:
        found = await workers.list_workers(self.caller)
        page, cursor = paging.page_after(request.cursor, found, lambda worker: worker.id, _worker)
        return pb.ListWorkersResponse(workers=page, next_cursor=cursor)

    async def ListObservers(self, request: pb.ListObserversRequest) -> pb.ListObserversResponse:
        views = await observers.list_observers(self.caller)
        spell = partial(_observer, head=await self.caller.broker.feed.newest())
        page, cursor = paging.page_after(request.cursor, views, lambda v: v.observer.id, spell)
        return pb.ListObserversResponse(observers=page, next_cursor=cursor)

    async def ListDeadDeliveries(
        self, request: pb.ListDeadDeliveriesRequest
    ) -> pb.ListDeadDeliveriesResponse:
        dead = await observers.list_dead_deliveries(
            self.caller, request.observer_id, paging.read_cursor(request.cursor), paging.PAGE + 1
        )
        page, cursor = paging.page(dead, lambda each: each.transition.position, _dead_delivery)
        return pb.ListDeadDeliveriesResponse(dead_deliveries=page, next_cursor=cursor)

    async def ReplayDeadDeliveries(
        self, request: pb.ReplayDeadDeliveriesRequest
    ) -> pb.ReplayDeadDeliveriesResponse:
        position = request.position or None
        count = await observers.replay_dead_deliveries(self.caller, request.observer_id, position)
        return pb.ReplayDeadDeliveriesResponse(count=count)

    async def ResetObserver(self, request: pb.ResetObserverRequest) -> pb.ResetObserverResponse:
        after = request.after if request.HasField("after") else None
        at = await observers.reset_observer(
            self.caller, request.observer_id, after, request.from_start
        )
        return pb.ResetObserverResponse(position=at)

    async def RemoveObserver(self, request: pb.RemoveObserverRequest) -> pb.RemoveObserverResponse:
        await observers.remove_observer(self.caller, request.observer_id)
        return pb.RemoveObserverResponse()

    async def _act(
        self, act: Callable[[Caller, bulk.Selection], Awaitable[bulk.Done]], message: pb.Selection
    ) -> pb.BatchOutcome:
        feed, began = self.caller.broker.feed, self.caller.runtime.now()
        selection = bulk.Selection(list(message.ids.ids), dry_run=message.dry_run)
        if message.HasField("filter"):
            filter = job_messages.read_filter(message.filter)
            span = await paging.read_span(feed, message.cursor)
            as_of = limits.instant("selection.as_of", message.as_of)
            selection = bulk.Selection(
                filter, span, message.dry_run, Cutoff(as_of) if as_of else None
            )
        done = await act(self.caller, selection)
        refused = done.refused if message.HasField("ids") else {}
        return pb.BatchOutcome(
            changed=len(done.earlier | {job.id for job in done.changed}),
            skipped=len(done.refused),
            asked_to_stop=sum(job.cancel_requested for job in done.changed),
            refusals={job_id: messages.refusal(refusal) for job_id, refusal in refused.items()},
            next_cursor=await paging.span_cursor(feed, done.rest),
            as_of=began if message.dry_run else 0,
        )


def _observer(view: observers.ObserverView, head: int) -> pb.Observer:
    filter = view.observer.filter
    states = sorted(messages.STATES[state] for state in filter.states)
    spelt = from_record(observer_pb2.TransitionFilter, filter, states=states)
    return from_record(pb.Observer, view.observer, filter=spelt, lag=view.lag, head=head)
