"""A running job that emits what a test tells it to, through the bare protocol."""

import json
from functools import partial

from harness.protocol import Stream
from wakeline.v1 import journal_pb2 as pb
from wakeline.v1.journal_pb2_grpc import JournalServiceStub


class EmittingJob:
    def __init__(self, client, job_id):
        self.id = job_id
        self.stub = JournalServiceStub(client.channel)
        self.worker = client.worker("talk", keeps_journals=True)
        self.claim()

    def claim(self):
        [self.lease] = self.worker.claim()
        self.finish = partial(self.worker.finish, self.lease)
        self.sent = 0

    def call(self, **fields):
        """Keywords are fields of JournalCall. Gives the answer."""
        call = pb.JournalCall(token=self.lease.token, **fields)
        with Stream(self.stub.Journal) as stream:
            stream.send(pb.JournalRequest(worker_id=self.worker.id, calls=[call]))
            return stream.receive(lambda response: response.answers).answers[0]

    def emit(self, *values):
        assert emit(self, self.sent, values) == pb.JournalAnswer()
        self.sent += len(values)


def emitting(client, job_id=None):
    return EmittingJob(client, job_id or client.enqueue("talk"))


def emit(job, sent, values):
    items = [{"data": json.dumps(each).encode()} for each in values]
    return job.call(emit=pb.Emit(sent=sent, items=items))
