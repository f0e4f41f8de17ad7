"""What operators read and mend, as `app.admin`."""

from __future__ import annotations

from typing import Unpack

from wakeline.client.admin import actions, selections
from wakeline.client.admin.base import AdminBase
from wakeline.client.admin.journals import JournalEntry, SentSignal, SubjobStatus
from wakeline.client.admin.records import (
    AuditRecord,
    DeadDelivery,
    ObserverStatus,
    QueueStatus,
    ScheduleStatus,
    WorkerStatus,
)
from wakeline.client.jobs.filters import Filter, list_jobs
from wakeline.client.workflows.listing import list_workflows
from wakeline.client.workflows.status import WorkflowState, WorkflowStatus
from wakeline.errors import JobNotFound
from wakeline.limits import check_label
from wakeline.records.jobs import JobStatus
from wakeline.transport.paging import Listing
from wakeline.transport.procedures import twins
from wakeline.v1 import admin_pb2, journal_pb2, queue_pb2, schedule_pb2


class Admin(AdminBase):
    def jobs(self, *, oldest_first: bool = False, **filter: Unpack[Filter]) -> Listing[JobStatus]:
        """Lists jobs, newest first. Their failures come without tracebacks."""
        return list_jobs(self.app, filter, oldest_first=oldest_first)

    def journal(self, job_id: str) -> Listing[JournalEntry]:
        """Lists the entries of a job's journal, oldest first."""
        return Listing(
            self.app,
            lambda s: s.journal.ListEntries,
            journal_pb2.ListEntriesRequest(job_id=check_label("job_id", job_id)),
            lambda page: map(JournalEntry.from_proto, page.entries),
            not_found=JobNotFound,
        )

    def signals(self, job_id: str) -> Listing[SentSignal]:
        """Lists the signals that a job was sent, oldest first."""
        return Listing(
            self.app,
            lambda s: s.journal.ListSignals,
            journal_pb2.ListSignalsRequest(job_id=check_label("job_id", job_id)),
            lambda page: map(SentSignal.from_proto, page.signals),
            not_found=JobNotFound,
        )

    def subjobs(self, job_id: str, entry: str) -> Listing[SubjobStatus]:
        """Lists the subjobs of a job's `gather` or `spawn` with this name, in the calls' order."""
        request = journal_pb2.ListSubjobsRequest(
            job_id=check_label("job_id", job_id), name=check_label("entry", entry)
        )
        return Listing(
            self.app,
            lambda s: s.journal.ListSubjobs,
            request,
            lambda page: map(SubjobStatus.from_proto, page.subjobs),
        )

    def queues(self) -> Listing[QueueStatus]:
        """Lists the queues that hold jobs or have settings."""
        return Listing(
            self.app,
            lambda s: s.queues.ListQueues,
            queue_pb2.ListQueuesRequest(),
            lambda page: map(QueueStatus.from_proto, page.queues),
        )

    def oldest_transaction(self) -> float:
        """The age in seconds of the database's oldest transaction, or 0 if none is known."""
        page = self.app.connection.rpc(lambda s: s.queues.ListQueues, queue_pb2.ListQueuesRequest())
        return page.result().oldest_transaction_seconds

    def workers(self) -> Listing[WorkerStatus]:
        """Lists the live workers."""
        return Listing(
            self.app,
            lambda s: s.admin.ListWorkers,
            admin_pb2.ListWorkersRequest(),
            lambda page: map(WorkerStatus.from_proto, page.workers),
        )

    def observers(self) -> Listing[ObserverStatus]:
        """Lists the named observers."""
        return Listing(
            self.app,
            lambda s: s.admin.ListObservers,
            admin_pb2.ListObserversRequest(),
            lambda page: map(ObserverStatus.from_proto, page.observers),
        )

    def dead_deliveries(self, observer_id: str) -> Listing[DeadDelivery]:
        """Lists the transitions that an observer gave up on, by position."""
        check_label("observer_id", observer_id)
        return Listing(
            self.app,
            lambda s: s.admin.ListDeadDeliveries,
            admin_pb2.ListDeadDeliveriesRequest(observer_id=observer_id),
            lambda page: (DeadDelivery.from_proto(d, self.app) for d in page.dead_deliveries),
        )

    def schedules(self) -> Listing[ScheduleStatus]:
        """Lists the schedules, by id."""
        return Listing(
            self.app,
            lambda s: s.schedules.ListSchedules,
            schedule_pb2.ListSchedulesRequest(),
            lambda page: map(ScheduleStatus.from_proto, page.schedules),
        )

    def workflows(
        self,
        *,
        name: str | None = None,
        name_contains: str | None = None,
        state: WorkflowState | str | None = None,
    ) -> Listing[WorkflowStatus]:
        """Lists workflows, newest first. `name_contains` ignores the case of ASCII letters."""
        return list_workflows(self.app, name, name_contains, state)

    def audit(self) -> Listing[AuditRecord]:
        """Lists the operators' actions, newest first."""
        return Listing(
            self.app,
            lambda s: s.admin.ListAudit,
            admin_pb2.ListAuditRequest(),
            lambda page: map(AuditRecord.from_proto, page.records),
        )

    cancel, acancel = twins(selections.cancel)
    requeue, arequeue = twins(selections.requeue)
    delete, adelete = twins(selections.delete)
    errors, aerrors = twins(actions.errors)
    pause_queue, apause_queue = twins(actions.pause_queue)
    resume_queue, aresume_queue = twins(actions.resume_queue)
    limit_queue, alimit_queue = twins(actions.limit_queue)
    trigger_schedule, atrigger_schedule = twins(actions.trigger_schedule)
    pause_schedule, apause_schedule = twins(actions.pause_schedule)
    resume_schedule, aresume_schedule = twins(actions.resume_schedule)
    remove_schedule, aremove_schedule = twins(actions.remove_schedule)
    replay, areplay = twins(actions.replay)
    reset_observer, areset_observer = twins(actions.reset_observer)
    remove_observer, aremove_observer = twins(actions.remove_observer)
