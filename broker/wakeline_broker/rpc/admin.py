"""AdminService."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import asdict

from wakeline.v1 import admin_pb2, observer_pb2
from wakeline_broker.contract import Audit, DeadDelivery, Worker
from wakeline_broker.core import limits
from wakeline_broker.rpc import job_cursors, job_messages, messages
from wakeline_broker.rpc.paging import PAGE, fitting, page_by_name
from wakeline_broker.rpc.routing import Context, actor_of, scope_of
from wakeline_broker.shell.actions import BATCH, Done, Selection
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.observing.observers import ObserverView

_AUDIT_PAGE = 200


class AdminService:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._overview = broker.overview
        self._actions = broker.actions
        self._observers = broker.observers

    async def CancelJobs(
        self, request: admin_pb2.CancelJobsRequest, context: Context
    ) -> admin_pb2.CancelJobsResponse:
        outcome = await self._act(self._actions.cancel, request.selection, context)
        return admin_pb2.CancelJobsResponse(outcome=outcome)

    async def RequeueJobs(
        self, request: admin_pb2.RequeueJobsRequest, context: Context
    ) -> admin_pb2.RequeueJobsResponse:
        spread = limits.duration("spread_seconds", request.spread_seconds)
        requeue = partial(self._actions.requeue, spread=spread)
        outcome = await self._act(requeue, request.selection, context)
        return admin_pb2.RequeueJobsResponse(outcome=outcome)

    async def DeleteJobs(
        self, request: admin_pb2.DeleteJobsRequest, context: Context
    ) -> admin_pb2.DeleteJobsResponse:
        outcome = await self._act(self._actions.delete, request.selection, context)
        return admin_pb2.DeleteJobsResponse(outcome=outcome)

    async def ListErrorGroups(
        self, request: admin_pb2.ListErrorGroupsRequest, context: Context
    ) -> admin_pb2.ListErrorGroupsResponse:
        groups = await self._overview.error_groups(limits.label("queue", request.queue))
        return admin_pb2.ListErrorGroupsResponse(
            groups=(admin_pb2.ErrorGroup(**asdict(group)) for group in groups)
        )

    async def ListAudit(
        self, request: admin_pb2.ListAuditRequest, context: Context
    ) -> admin_pb2.ListAuditResponse:
        before = messages.read_cursor(request.cursor) or limits.INT63
        records = await scope_of(self._broker, context).audit(before, _AUDIT_PAGE + 1)
        page = fitting(map(_audit, records), _AUDIT_PAGE)
        cursor = str(records[len(page) - 1].seq) if len(page) < len(records) else ""
        return admin_pb2.ListAuditResponse(records=page, next_cursor=cursor)

    async def ListWorkers(
        self, request: admin_pb2.ListWorkersRequest, context: Context
    ) -> admin_pb2.ListWorkersResponse:
        workers = await scope_of(self._broker, context).workers()
        page, cursor = page_by_name(workers, request.cursor, lambda worker: worker.id, _worker)
        return admin_pb2.ListWorkersResponse(workers=page, next_cursor=cursor)

    async def ListObservers(
        self, request: admin_pb2.ListObserversRequest, context: Context
    ) -> admin_pb2.ListObserversResponse:
        views = await scope_of(self._broker, context).observers()
        spell = partial(_observer, head=await self._broker.feed.newest())
        page, cursor = page_by_name(views, request.cursor, lambda view: view.observer.id, spell)
        return admin_pb2.ListObserversResponse(observers=page, next_cursor=cursor)

    async def ListDeadDeliveries(
        self, request: admin_pb2.ListDeadDeliveriesRequest, context: Context
    ) -> admin_pb2.ListDeadDeliveriesResponse:
        observer_id = limits.required_label("observer_id", request.observer_id)
        after = messages.read_cursor(request.cursor)
        dead = await self._observers.dead_deliveries(observer_id, after, PAGE + 1)
        page = fitting(map(_dead_delivery, dead))
        cursor = str(page[-1].transition.position) if len(page) < len(dead) else ""
        return admin_pb2.ListDeadDeliveriesResponse(dead_deliveries=page, next_cursor=cursor)

    async def ReplayDeadDeliveries(
        self, request: admin_pb2.ReplayDeadDeliveriesRequest, context: Context
    ) -> admin_pb2.ReplayDeadDeliveriesResponse:
        count = await self._observers.replay(
            actor_of(context),
            limits.required_label("observer_id", request.observer_id),
            limits.integer("position", request.position, 0, limits.INT63) or None,
        )
        return admin_pb2.ReplayDeadDeliveriesResponse(count=count)

    async def ResetObserver(
        self, request: admin_pb2.ResetObserverRequest, context: Context
    ) -> admin_pb2.ResetObserverResponse:
        position = await self._observers.reset(
            actor_of(context),
            limits.required_label("observer_id", request.observer_id),
            request.after if request.HasField("after") else None,
            request.from_start,
        )
        return admin_pb2.ResetObserverResponse(position=position)

    async def RemoveObserver(
        self, request: admin_pb2.RemoveObserverRequest, context: Context
    ) -> admin_pb2.RemoveObserverResponse:
        observer_id = limits.required_label("observer_id", request.observer_id)
        await self._observers.remove(actor_of(context), observer_id)
        return admin_pb2.RemoveObserverResponse()

    async def _act(
        self,
        action: Callable[[str, Selection], Awaitable[Done]],
        message: admin_pb2.Selection,
        context: Context,
    ) -> admin_pb2.BatchOutcome:
        done = await action(actor_of(context), await self._read_selection(message, context))
        refused = done.refused if message.HasField("ids") else {}
        return admin_pb2.BatchOutcome(
            changed=len(done.changed_ids),
            skipped=len(done.refused),
            refusals={job_id: messages.refusal(refusal) for job_id, refusal in refused.items()},
            next_cursor=await job_cursors.make(self._broker.feed, done.rest),
        )

    async def _read_selection(self, message: admin_pb2.Selection, context: Context) -> Selection:
        if message.HasField("filter"):
            scope = scope_of(self._broker, context)
            filter = scope.without_guessing(job_messages.read_filter(message.filter))
            span = await job_cursors.read(self._broker.feed, message.cursor)
            return Selection(filter, span, message.dry_run)
        limits.integer("the number of ids, if there is no filter,", len(message.ids.ids), 1, BATCH)
        ids = dict.fromkeys(limits.job_id("ids", job_id) for job_id in message.ids.ids)
        return Selection(list(ids), dry_run=message.dry_run)


def _audit(record: Audit) -> admin_pb2.AuditRecord:
    return admin_pb2.AuditRecord(
        time=record.time,
        actor=record.actor,
        action=record.action,
        target=record.target,
        detail=record.detail,
        count=record.count,
    )


def _worker(worker: Worker) -> admin_pb2.Worker:
    return admin_pb2.Worker(
        id=worker.id,
        names=worker.names,
        queues=worker.queues,
        concurrency=worker.concurrency,
        leases=worker.leases,
        connected_at=worker.connected_at,
    )


def _observer(view: ObserverView, head: int) -> admin_pb2.Observer:
    observer, filter = view.observer, view.observer.filter
    return admin_pb2.Observer(
        id=observer.id,
        filter=observer_pb2.TransitionFilter(
            states=sorted(messages.STATES[state] for state in filter.states),
            name=filter.name,
            queue=filter.queue,
        ),
        position=observer.position,
        lag=view.lag,
        consumer_id=observer.consumer_id,
        failures=observer.failures,
        dead_deliveries=observer.dead_deliveries,
        head=head,
        lost=messages.lost(observer.lost),
    )


def _dead_delivery(dead: DeadDelivery) -> admin_pb2.DeadDelivery:
    return admin_pb2.DeadDelivery(
        transition=messages.transition(dead.transition),
        failure=messages.failure(dead.failure),
        failed_at=dead.failed_at,
        replaying=dead.replaying,
    )
