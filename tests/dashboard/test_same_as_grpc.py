"""The dashboard and gRPC are two ways to the same operations, so they must answer alike."""

import math
import re

import httpx
import pytest
from msgspec.structs import replace

from wakeline import Abort, App, JobFailed, State
from wakeline.v1 import workflow_pb2
from wakeline.v1.workflow_pb2_grpc import WorkflowServiceStub
from wakeline_broker import contract as c
from wakeline_broker.dashboard import Action, Dashboard, Extension, Permission, Principal
from wakeline_broker.shell.broker import Broker
from wakeline_broker.stores import open_store
from wakeline_stores.conformance.moves import id_of

EVERYTHING = frozenset(Permission)


@pytest.fixture
def broker(guard, cleanup):
    broker = guard(narrow=(Permission, ["a", "b", "c"]))
    broker.narrow = App(broker.address, token="narrow")
    cleanup.callback(broker.narrow.close)
    return broker


@pytest.mark.parametrize("way", ["grpc", "dashboard"])
def test_a_bulk_action_by_a_token_with_several_queues_covers_those_and_no_other(
    broker, visit, way, monkeypatch
):
    monkeypatch.setattr("wakeline_broker.operations.bulk.BATCH", 3)
    root, queues = broker.app, "axbbbbbxcacxxxxxaab"
    handles = root.enqueue_many([root.call("job", queue=queue) for queue in queues])

    if way == "grpc":
        assert broker.narrow.admin.cancel(all=True, dry_run=True).changed == 12
        assert broker.narrow.admin.cancel(all=True).changed == 12
    else:
        visitor = visit(broker.url, "narrow")
        visitor.submit("/jobs/cancel", all="yes", state="scheduled")
        assert "Cancelled 12 jobs." in visitor.get("/jobs").text

    cancelled = [handle.status().state is State.CANCELLED for handle in handles]
    assert cancelled == [queue != "x" for queue in queues]
    assert all("queue='a,b,c'" in record.target for record in root.admin.audit())


def test_error_groups_of_a_token_with_several_queues_are_added_up_over_those(broker, visit, work):
    @broker.app.job("boom")
    def boom():
        raise Abort("no")

    work(broker.app)
    for queue in "abxb":
        last = broker.app.enqueue_many([broker.app.call("boom", queue=queue)])[0]
        with pytest.raises(JobFailed):
            last.result()

    [group] = broker.narrow.admin.errors()
    assert (group.jobs, group.example_job_id) == (3, last.id)
    page = visit(broker.url, "narrow").get("/failures").text
    assert re.findall(r"<b>(\d+)</b>", page) == ["3"]


def test_a_page_of_workflows_is_filled_from_the_tokens_own(broker, visit):
    for queue in "a" + "x" * 51:
        flow = broker.app.workflow(f"in-{queue}")
        flow.add(broker.app.call("job", queue=queue))
        flow.enqueue()

    stub = WorkflowServiceStub(broker.narrow.connection.stubs.channel)
    page = stub.ListWorkflows(workflow_pb2.ListWorkflowsRequest())
    assert ([each.name for each in page.workflows], page.next_cursor) == (["in-a"], "")
    assert "in-a" in visit(broker.url, "narrow").get("/workflows").text


@pytest.fixture
async def mounted():
    """A dashboard whose viewer has the queue "a". Its action /try runs `client.attempt`."""

    async def viewer(request):
        return Principal("ada", EVERYTHING, frozenset({"a"}))

    async def attempt(submission):
        await client.attempt(submission)
        return "/"

    store = open_store("memory://")
    extension = Extension(actions=[Action("/try", Permission.VIEW, attempt)])
    async with (
        Dashboard(Broker(store), authorize=viewer, extensions=[extension]) as dashboard,
        httpx.AsyncClient(
            transport=httpx.ASGITransport(dashboard), base_url="http://localhost"
        ) as client,
    ):
        await client.get("/absent")
        client.store, csrf = store, {"csrf": client.cookies["wakeline_csrf"]}
        client.submit = lambda path, **fields: client.post(path, data=csrf | fields)
        yield client
    await store.close()


INVALID = {
    "concurrency": lambda s: s.operations.limit_queue("a", c.Limits(concurrency=-1)),
    "per_key": lambda s: s.operations.limit_queue("a", c.Limits(per_key=2**40)),
    "rate.per_seconds": lambda s: s.operations.limit_queue("a", c.Limits(rate=c.Rate(1, 0.0))),
    "filter.since": lambda s: s.reads.jobs(c.JobFilter(since=math.nan)),
    "filter.until": lambda s: s.operations.cancel(c.JobFilter(since=2.0, until=1.0)),
    "position": lambda s: s.operations.replay("watch", -1),
}


@pytest.mark.parametrize("field", INVALID)
async def test_an_extension_is_refused_the_values_that_a_grpc_caller_is(mounted, field):
    mounted.attempt = INVALID[field]
    response = await mounted.submit("/try")
    assert (response.status_code, f"{field} is" in response.text.lower()) == (400, True)


async def test_a_rate_of_zero_needs_no_period_in_the_form_either(mounted):
    assert (await mounted.submit("/queues/limit", queue="a", rate="0")).status_code == 303
    [queue] = await mounted.store.queues("a")
    assert queue.override.rate == c.Rate(0, 1.0)


async def test_a_search_may_look_further_back_than_1970(mounted):
    assert (await mounted.get("/jobs", params={"within": 3e9})).status_code == 200


async def test_dead_deliveries_from_other_queues_do_not_cut_the_pages_short(mounted):
    observer = c.Observer(id="watch", filter=c.TransitionFilter(queue="a"), position=0)
    for position, queue in enumerate("x" * 60 + "ax" * 55, 1):
        step = (position, id_of("a"), "job", queue, "", c.State.SCHEDULED, 1, 1.0, c.Reason.FAILED)
        dead = c.DeadDelivery(c.Transition(*step), c.Failure("OSError", "refused"), 1.0)
        assert await mounted.store.save_observer(
            replace(observer, revision=position - 1), dead=dead
        )

    shown, path = [], "/observers/dead-deliveries?observer=watch"
    while path:
        page = (await mounted.get(path)).text
        shown += map(int, re.findall(r'id="delivery-(\d+)"', page))
        later = re.search(r'href="([^"]*)" rel="next"', page)
        path = later and later[1].replace("&amp;", "&")
    assert shown == list(range(61, 171, 2))
