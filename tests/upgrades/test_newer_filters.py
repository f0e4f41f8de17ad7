"""No broker and no store ignores a filter that is newer than it is."""

import grpc
import pytest
from msgspec.structs import replace

from wakeline import Refused
from wakeline.v1 import admin_pb2, admin_pb2_grpc, job_pb2
from wakeline_stores.sql.jobs import search
from wakeline_stores.sql.store import SqlStore

NEWER = {"worker_id": "w", "schedule_id": "s", "min_duration": 1.0, "max_duration": 1.0}


def cancelled_job(app):
    job = app.enqueue("job")
    job.cancel()
    return job


@pytest.mark.drill
async def test_the_released_broker_refuses_them(sqlite_url, start_released_broker, make_app):
    app = make_app(start_released_broker(sqlite_url).address)
    await (await app.aenqueue("job")).acancel()
    for keyword, value in NEWER.items():
        with pytest.raises(Refused, match="too old"):
            await app.admin.adelete(name="job", **{keyword: value})
        with pytest.raises(Refused, match="too old"):
            [job async for job in app.admin.jobs(**{keyword: value})]
    assert len([job async for job in app.admin.jobs(name="job")]) == 1


def test_the_broker_applies_them_for_a_store_that_does_not(quick_broker, make_app, monkeypatch):
    def find_as_released(store, filter, span, limit):
        known = replace(filter, **{field: type(value)() for field, value in NEWER.items()})
        return search.find(store, known, span, limit)

    monkeypatch.setattr(SqlStore, "find", find_as_released)
    app = make_app(quick_broker.address)
    job = cancelled_job(app)
    for keyword, value in NEWER.items():
        assert list(app.admin.jobs(**{keyword: value})) == []
        assert app.admin.delete(**{keyword: value}).changed == 0
    assert job.status().state == "cancelled"


def test_a_filter_that_some_broker_would_ignore_is_refused(quick_broker, make_app):
    app = make_app(quick_broker.address)
    job = cancelled_job(app)
    from_the_future = job_pb2.JobFilter.FromString(b"\xf8\x06\x01")
    unguarded = job_pb2.JobFilter(worker_id="w")
    with grpc.insecure_channel(quick_broker.address) as channel:
        for filter, why in ((from_the_future, "field 111"), (unguarded, "STATE_UNSPECIFIED")):
            request = admin_pb2.DeleteJobsRequest(selection=admin_pb2.Selection(filter=filter))
            with pytest.raises(grpc.RpcError, match=why):
                admin_pb2_grpc.AdminServiceStub(channel).DeleteJobs(request)
    for nothing in ({"max_duration": 0}, {"min_duration": 0}, {"worker_id": ""}):
        with pytest.raises(Refused):
            app.admin.delete(name="job", **nothing)
    assert job.status().state == "cancelled"
