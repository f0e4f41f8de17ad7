"""The Python SDK of Wakeline: declare jobs, enqueue them, run them and observe them."""

from wakeline.app import App
from wakeline.client.bulk import EnqueueIncomplete
from wakeline.client.endings import JobCancelled, JobFailed
from wakeline.client.enqueue import Call
from wakeline.client.handle import Handle
from wakeline.client.job import Job
from wakeline.client.overview import (
    AuditRecord,
    DeadDelivery,
    ErrorGroup,
    ObserverStatus,
    QueueSettings,
    QueueStatus,
    WorkerStatus,
)
from wakeline.client.parents import Parent
from wakeline.client.recurring import ScheduleStatus, SkippedTicks
from wakeline.client.selections import BulkResult
from wakeline.credentials import Tls
from wakeline.errors import (
    Abort,
    AccessDenied,
    ArgumentMismatch,
    BrokerUnavailable,
    DefinitionError,
    JobNotFound,
    NotFound,
    OutputMismatch,
    Refused,
    ResultTimeout,
    Snooze,
    TransactionError,
    Undecodable,
    WakelineError,
)
from wakeline.model import Failure, JobStatus, LostRange, Origin, Progress, Retry, State, Transition
from wakeline.queues import Limits, Rate
from wakeline.worker.context import RunningJob, StopReason, current_job
from wakeline.workflows.builder import Step, Steps, Workflow
from wakeline.workflows.handle import WorkflowHandle
from wakeline.workflows.status import WorkflowState, WorkflowStatus

__all__ = [
    "Abort",
    "AccessDenied",
    "App",
    "ArgumentMismatch",
    "AuditRecord",
    "BrokerUnavailable",
    "BulkResult",
    "Call",
    "DeadDelivery",
    "DefinitionError",
    "EnqueueIncomplete",
    "ErrorGroup",
    "Failure",
    "Handle",
    "Job",
    "JobCancelled",
    "JobFailed",
    "JobNotFound",
    "JobStatus",
    "Limits",
    "LostRange",
    "NotFound",
    "ObserverStatus",
    "Origin",
    "OutputMismatch",
    "Parent",
    "Progress",
    "QueueSettings",
    "QueueStatus",
    "Rate",
    "Refused",
    "ResultTimeout",
    "Retry",
    "RunningJob",
    "ScheduleStatus",
    "SkippedTicks",
    "Snooze",
    "State",
    "Step",
    "Steps",
    "StopReason",
    "Tls",
    "TransactionError",
    "Transition",
    "Undecodable",
    "WakelineError",
    "WorkerStatus",
    "Workflow",
    "WorkflowHandle",
    "WorkflowState",
    "WorkflowStatus",
    "current_job",
]
