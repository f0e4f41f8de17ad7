"""What each call needs. A broker does not start while a call is missing from this table."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from wakeline_broker.access import Permission as P
from wakeline_broker.access import Scope
from wakeline_broker.rpc import admission


class Rule(NamedTuple):
    any_of: tuple[P, ...]
    admit: Callable[[Scope, Any], Awaitable[None]]


RULES = {
    "Enqueue": Rule((P.ENQUEUE,), admission.in_service),
    "EnqueueStream": Rule((P.ENQUEUE,), admission.in_service),
    "GetJob": Rule((P.VIEW, P.ENQUEUE), admission.job),
    "GetPayload": Rule((P.VIEW_SENSITIVE,), admission.job),
    "WaitJob": Rule((P.VIEW, P.ENQUEUE), admission.job),
    "WatchJobs": Rule((P.VIEW, P.ENQUEUE), admission.jobs),
    "ListJobs": Rule((P.VIEW, P.ENQUEUE), admission.search),
    "ListParents": Rule((P.VIEW, P.WORK), admission.job),
    "CancelJob": Rule((P.CANCEL,), admission.job),
    "Claim": Rule((P.WORK,), admission.claim),
    "Heartbeat": Rule((P.WORK,), admission.worker),
    "Report": Rule((P.WORK,), admission.worker),
    "Hints": Rule((P.WORK, P.OBSERVE), admission.queues),
    "Observe": Rule((P.OBSERVE,), admission.subscription),
    "Tail": Rule((P.OBSERVE,), admission.tail),
    "CancelJobs": Rule((P.CANCEL,), admission.selection),
    "RequeueJobs": Rule((P.REQUEUE,), admission.selection),
    "DeleteJobs": Rule((P.DELETE,), admission.selection),
    "ListErrorGroups": Rule((P.VIEW,), admission.error_groups),
    "ListAudit": Rule((P.VIEW,), admission.in_service),
    "ListWorkers": Rule((P.VIEW,), admission.in_service),
    "ListObservers": Rule((P.VIEW, P.OBSERVE), admission.in_service),
    "ListDeadDeliveries": Rule((P.VIEW,), admission.observer),
    "ReplayDeadDeliveries": Rule((P.MANAGE_OBSERVERS,), admission.observer),
    "ResetObserver": Rule((P.MANAGE_OBSERVERS,), admission.observer),
    "RemoveObserver": Rule((P.MANAGE_OBSERVERS,), admission.observer),
    "ListQueues": Rule((P.VIEW, P.WORK), admission.in_service),
    "DeclareQueues": Rule((P.WORK, P.LIMIT_QUEUES), admission.declared_queues),
    "PauseQueue": Rule((P.PAUSE_QUEUES,), admission.queue),
    "ResumeQueue": Rule((P.PAUSE_QUEUES,), admission.queue),
    "LimitQueue": Rule((P.LIMIT_QUEUES,), admission.queue),
    "DeclareSchedules": Rule((P.WORK, P.MANAGE_SCHEDULES), admission.declared_schedules),
    "ListSchedules": Rule((P.VIEW,), admission.in_service),
    "TriggerSchedule": Rule((P.MANAGE_SCHEDULES,), admission.schedule),
    "PauseSchedule": Rule((P.MANAGE_SCHEDULES,), admission.schedule),
    "ResumeSchedule": Rule((P.MANAGE_SCHEDULES,), admission.schedule),
    "RemoveSchedule": Rule((P.MANAGE_SCHEDULES,), admission.schedule),
    "EnqueueWorkflow": Rule((P.ENQUEUE,), admission.steps),
    "GetWorkflow": Rule((P.VIEW, P.ENQUEUE), admission.workflow),
    "ListWorkflows": Rule((P.VIEW,), admission.in_service),
    "CancelWorkflow": Rule((P.CANCEL,), admission.workflow),
    "RetryWorkflow": Rule((P.REQUEUE,), admission.workflow),
    "DeleteWorkflow": Rule((P.DELETE,), admission.workflow),
}
