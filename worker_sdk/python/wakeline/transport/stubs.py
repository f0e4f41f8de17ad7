"""The services of one broker, on one channel."""

import grpc

from wakeline.transport.express import Express
from wakeline.transport.freeze_detector import FreezeDetector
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
        self.channel = channel
        self.freeze_detector = freeze_detector
        self.jobs = JobServiceStub(self.channel)
        self.express = Express(self.jobs, ATTEMPT_TIMEOUT)
        self.admin = AdminServiceStub(self.channel)
        self.journal = JournalServiceStub(self.channel)
        self.queues = QueueServiceStub(self.channel)
        self.schedules = ScheduleServiceStub(self.channel)
        self.workflows = WorkflowServiceStub(self.channel)
        self.closed_for_fork = False

    def close_for_fork(self) -> None:
        self.freeze_detector.close_channel()
        self.express.close()
