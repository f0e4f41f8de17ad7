import pytest

from harness.output import emitting
from harness.protocol import RawClient
from wakeline import AccessDenied
from wakeline.v1.journal_pb2 import StreamOutputRequest
from wakeline.v1.journal_pb2_grpc import JournalServiceStub
from wakeline.v1.worker_pb2_grpc import WorkerServiceStub
from wakeline_broker.access import Permission
from wakeline_protocol import WITHHELD_TYPE


def test_live_output_keeps_to_a_tokens_queues_and_needs_view_sensitive(site):
    site.grant("viewer", [Permission.VIEW])
    site.grant("sender", [Permission.ENQUEUE, Permission.VIEW_SENSITIVE], queues=["default"])
    site.grant("stranger", queues=["other"])
    site.start()
    root, client = site.app("root"), RawClient(site.address)
    client.close()
    client.channel = root.connection.stubs.channel
    client.workers = WorkerServiceStub(client.channel)
    job = emitting(client, root.enqueue("talk").id)
    job.emit("secret")
    job.finish()

    assert [each.value for each in site.app("sender").handle(job.id).stream()] == ["secret"]
    for token, reason in (("viewer", "view_sensitive"), ("stranger", job.id)):
        with pytest.raises(AccessDenied, match=reason):
            list(site.app(token).handle(job.id).stream())
    stub = JournalServiceStub(site.app("viewer").connection.stubs.channel)
    [response] = stub.StreamOutput(StreamOutputRequest(job_id=job.id))
    [item] = response.items
    assert (item.value.data, item.value.content_type) == (b"", WITHHELD_TYPE)
