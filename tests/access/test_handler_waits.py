import grpc
import pytest

from wakeline.v1.job_pb2 import WaitJobRequest
from wakeline.v1.job_pb2_grpc import JobServiceStub
from wakeline.v1.worker_pb2 import ClaimRequest, Declaration, Hello
from wakeline.v1.worker_pb2_grpc import WorkerServiceStub
from wakeline_broker.access import Permission


def test_only_a_caller_that_may_run_a_job_can_say_that_it_waits(site):
    site.grant("viewer", (Permission.VIEW,))
    site.grant("neighbour", queues=("other",))
    site.start()
    root = site.app("root")
    running = root.enqueue("outer")
    hello = Hello(worker_id="w", concurrency=1, jobs=[Declaration(name="outer")])
    claim = ClaimRequest(hello=hello, slots=1, immediate=True)
    answers = WorkerServiceStub(root.connection.stubs.channel).Claim(iter([claim]))
    next(each for each in answers if each.leases)
    child = root.enqueue("inner", queue="other", after=running)

    def verdict(token, blocked=running.id):
        request = WaitJobRequest(id=child.id, wait_seconds=0.01, blocked_ids=[blocked])
        return JobServiceStub(site.app(token).connection.stubs.channel).WaitJob(request).deadlock

    assert [verdict(token) for token in ("root", "viewer", "neighbour")] == ["parent", "", ""]
    with pytest.raises(grpc.RpcError, match="blocked_ids"):
        verdict("root", "not an id")
