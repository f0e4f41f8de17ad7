"""Requests that are small on the wire, and would be huge once parsed."""

import uuid

import grpc
import pytest
from google.protobuf.message import DecodeError

from harness import PATIENCE
from wakeline.codec import protobuf_counts
from wakeline.v1 import job_pb2
from wakeline_broker.rpc.services import SERVICES


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def delimited(field, data):
    return varint(field.number << 3 | 2) + varint(len(data)) + data


def floods(kind, entries):
    """Each list or map that a message can hold at any depth, filled with empty entries."""
    for field in kind.fields:
        if field.is_repeated:
            packed = not field.message_type and field.type != field.TYPE_STRING
            flood = delimited(field, bytes(entries)) if packed else delimited(field, b"") * entries
            yield field.name, flood
        if field.message_type:
            for name, flood in floods(field.message_type, entries):
                yield name, delimited(field, flood)


METHODS = [method for service in SERVICES for method in service.methods]


@pytest.mark.parametrize(
    "method", [m for m in METHODS if any(floods(m.input_type, 1))], ids=lambda m: m.name
)
def test_every_list_of_every_request_is_counted(method):
    for name, flood in floods(method.input_type, 3000):
        assert protobuf_counts.overfull(method.input_type, flood, 1000, 2000) == name
        assert protobuf_counts.overfull(method.input_type, flood, 4000, 4000) is None


@pytest.mark.parametrize("name", ["Enqueue", "EnqueueWorkflow", "Claim", "Report", "ListJobs"])
def test_a_million_empty_entries_are_refused_before_they_are_parsed(quick_broker, connect, name):
    [method] = (each for each in METHODS if each.name == name)
    field, flood = next(floods(method.input_type, 1_900_000))
    path = f"/{method.containing_service.full_name}/{name}"
    call = connect(quick_broker.address).channel.stream_stream(path)(iter([flood]), PATIENCE)
    assert call.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert call.details().startswith(f"{field} has far more entries than one request may hold")


def test_an_entry_counts_however_its_tag_is_spelled():
    assert (
        protobuf_counts.overfull(job_pb2.EnqueueRequest.DESCRIPTOR, b"\x8a\0\0" * 999, 500, 9999)
        == "jobs"
    )


def test_one_long_list_ends_the_count_early():
    assert protobuf_counts.overfull(job_pb2.NewJob.DESCRIPTOR, b"j\0" * 999, 500, 9999) == "tags"


def test_damage_does_not_end_the_count_with_a_pass():
    with pytest.raises(DecodeError):
        protobuf_counts.overfull(
            job_pb2.EnqueueRequest.DESCRIPTOR, b"\n\2\n\x7f" + b"\n\0" * 999, 500, 9999
        )


@pytest.mark.drill
def test_the_fullest_valid_batch_is_taken(quick_broker, connect):
    tags, headers = [*"abcdefghijklmnopqrstuvwxyz012345"], dict.fromkeys("abcdefghijklmnop", "j")
    options = {"name": "n", "queue": "q", "key": "k", "priority": 1, "retry": {"attempts": 1}}
    request = job_pb2.EnqueueRequest()
    for _ in range(10_000):
        request.jobs.add(id=str(uuid.uuid4()), tags=tags, headers=headers, payload=b"{}", **options)
    client = connect(quick_broker.address)
    assert not client.jobs.Enqueue(request, PATIENCE).refused
    assert client.queue("q").scheduled == 10_000
