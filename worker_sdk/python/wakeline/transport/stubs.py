"""The services of one broker, on one channel."""

import grpc

from wakeline.transport.express import Express
from wakeline.transport.freeze_detector import FreezeDetector
from wakeline.transport.shared_channel import shared
from wakeline.v1.admin_pb2_grpc import AdminServiceStub
from wakeline.v1.job_pb2_grpc import JobServiceStub
from wakeline.v1.journal_pb2_grpc import JournalServiceStub
from wakeline.v1.queue_pb2_grpc import QueueServiceStub
from wakeline.v1.schedule_pb2_grpc import ScheduleServiceStub
from wakeline.v1.workflow_pb2_grpc import WorkflowServiceStub

ATTEMPT_TIMEOUT = 30.0


class Stubs:
    def __init__(
        self, address: str, channel: grpc.Channel, freeze_detector: FreezeDetector
    ) -> None:
        self.address = address
        self.channel = shared(channel)
        self.freeze_detector = freeze_detector
        # Nothing can close the channel yet, so these may register their methods.
        self.jobs = JobServiceStub(channel)
        self.express = Express(self.jobs, ATTEMPT_TIMEOUT)
        self.admin = AdminServiceStub(channel)
        self.journal = JournalServiceStub(channel)
        self.queues = QueueServiceStub(channel)
        self.schedules = ScheduleServiceStub(channel)
        self.workflows = WorkflowServiceStub(channel)
        self.closed_for_fork = False

    def close_for_fork(self) -> None:
        self.freeze_detector.close_channel()
        self.express.close()
