"""An operator's call that is sent again under its request id, to the same broker or another."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from wakeline import State
from wakeline.v1 import admin_pb2 as pb
from wakeline.v1 import worker_pb2
from wakeline_broker.contract import StoreFull
from wakeline_broker.shell.broker import Broker
from wakeline_broker.shell.clock import Clock
from wakeline_broker.stores import open_store
from wakeline_stores.sql.store import SqlStore


@pytest.fixture
def apps(store_url, start_quick_broker, make_app):
    """One for each of two brokers. A SQLite file has only one."""
    first = make_app(start_quick_broker(store_url, lease=120).address)
    if store_url.startswith("sqlite"):
        return first, first
    return first, make_app(start_quick_broker(store_url, lease=120).address)


def send(app, verb, request_id, *ids, actor=b"me"):
    request = getattr(pb, f"{verb}JobsRequest")(selection={"ids": {"ids": ids}})
    metadata = [("wakeline-request-id", request_id), ("wakeline-actor-bin", actor)]
    return getattr(app.connection.stubs.admin, f"{verb}Jobs")(request, 30, metadata).outcome


def cancelled(app, count=1):
    ids = [handle.id for handle in app.enqueue_many([app.call("job")] * count)]
    app.admin.cancel(ids)
    return ids


def test_a_delete_gets_its_first_answer_and_a_job_that_never_was_is_not_found(apps):
    ids = [*cancelled(apps[0]), absent := str(uuid.uuid4())]
    first, second = (send(app, "Delete", "1", *ids) for app in apps)

    assert first == second
    assert (second.changed, [*second.refusals]) == (1, [absent])
    assert second.refusals[absent].reason == "NOT_FOUND"


def test_another_id_caller_or_selection_is_another_request(apps):
    app, _ = apps
    a, b = cancelled(app, 2)
    assert send(app, "Delete", "1", a).changed == 1
    assert send(app, "Delete", "2", a).refusals[a].reason == "NOT_FOUND"
    assert send(app, "Delete", "1", a, actor=b"you").refusals[a].reason == "NOT_FOUND"
    assert send(app, "Delete", "1", b).changed == 1


def test_a_requeue_leaves_alone_a_job_that_has_failed_again(apps, connect):
    [job_id] = cancelled(apps[0])
    assert send(apps[0], "Requeue", "1", job_id).changed == 1
    worker = connect(apps[0].url).worker("job")
    worker.finish(*worker.claim(1), kind=worker_pb2.OUTCOME_KIND_ABORTED)

    assert send(apps[1], "Requeue", "1", job_id).changed == 1
    assert apps[0].handle(job_id).status().state is State.DEAD_LETTERED


def test_a_late_copy_of_a_refused_request_is_refused_too(apps):
    job = apps[0].enqueue("job")
    first = send(apps[0], "Delete", "1", job.id)
    job.cancel()

    assert send(apps[1], "Delete", "1", job.id) == first
    assert job.status().state is State.CANCELLED


@pytest.mark.parametrize("verb", ["Requeue", "Delete"])
@pytest.mark.drill
def test_copies_that_race_act_once_and_agree(apps, verb):
    with ThreadPoolExecutor(6) as pool:
        for n in range(4):
            ids = cancelled(apps[0], 20)
            copies = [pool.submit(send, app, verb, f"{n}", *ids) for app in apps * 3]
            assert [copy.result() for copy in copies] == [pb.BatchOutcome(changed=20)] * 6
    done = [each.count for each in apps[0].admin.audit() if each.action != "jobs.cancel"]
    assert done == [20] * 4


def test_an_overlong_request_id_is_refused(apps):
    with pytest.raises(grpc.RpcError, match="wakeline-request-id"):
        send(apps[0], "Delete", "x" * 256, *cancelled(apps[0]))


async def test_a_request_is_forgotten_after_a_day():
    async def act():
        acts.append(time[0])
        return b""

    store, time, acts = open_store("memory://"), [1e6], []
    broker = Broker(store, clock=Clock(lambda: time[0], lambda: time[0]))
    for step in (0, 86_399, 2):
        time[0] += step
        await broker.purge.purge()
        await broker.runtime.resends.once(["request"], act)
    await store.close()

    assert acts == [1e6, 1e6 + 86_401]


def test_a_delete_whose_answer_finds_no_room_is_still_answered_alike(apps, monkeypatch):
    async def refuse(*_):
        raise StoreFull("the disk is full")

    ids = cancelled(apps[0], 2)
    monkeypatch.setattr(SqlStore, "save_answer", refuse)
    assert [send(app, "Delete", "1", *ids) for app in apps] == [pb.BatchOutcome(changed=2)] * 2
