"""How a job's fields go into messages, by a table, and come out, by their annotations."""

from datetime import UTC, datetime

from wakeline import Failure, JobStatus, Origin, Progress, State
from wakeline.client.enqueueing.options import RULES, Options
from wakeline.v1 import job_pb2, types_pb2


def test_what_a_message_leaves_out_is_none_only_where_the_record_allows_it():
    job = JobStatus.from_proto(job_pb2.Job(state=99))
    assert (job.key, job.due_at, job.progress, job.failure) == (None, None, None, None)
    assert (job.name, job.priority, job.tags, job.state) == ("", 0, (), State.UNKNOWN)
    assert job.origin == Origin(None, None, None, None, False)


def test_a_part_that_is_present_is_read_even_if_it_is_empty():
    message = job_pb2.Job(progress={}, failure=types_pb2.Failure(), tags=["a"], due_at=60)
    job = JobStatus.from_proto(message)
    assert (job.progress, job.failure) == (Progress(0, ""), Failure("", ""))
    assert (job.tags, job.due_at) == (("a",), datetime(1970, 1, 1, 0, 1, tzinfo=UTC))


def test_every_option_has_a_type_and_a_rule_that_names_a_field_of_the_protocol():
    assert RULES.keys() == Options.__optional_keys__ - {"transaction"}
    assert {rule.field for rule in RULES.values()} <= set(job_pb2.NewJob.DESCRIPTOR.fields_by_name)
