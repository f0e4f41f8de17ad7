from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, eventually
from wakeline import JobNotFound, RunningJob, State
from wakeline.v1.worker_pb2 import OUTCOME_KIND_ABORTED, OUTCOME_KIND_SUCCEEDED, Lease, Outcome
from wakeline_broker.shell.maintenance.retention import Retention


@pytest.mark.drill
def test_a_crash_just_after_parents_end_neither_loses_nor_repeats_what_follows(
    store_url, start_broker, make_app, connect
):
    width = 3_000
    broker = start_broker(store_url, lease=120)
    app = make_app(broker.address)
    flow = app.workflow("wide")
    flow.add(app.call("good")).fan_out([app.call("released")] * width)
    flow.add(app.call("bad")).fan_out([app.call("doomed")] * width).then(app.call("doomed"))
    run = flow.enqueue()
    worker = connect(broker.address).worker("good", "bad")
    kinds = {"good": OUTCOME_KIND_SUCCEEDED, "bad": OUTCOME_KIND_ABORTED}
    worker.report(*(Outcome(token=each.token, kind=kinds[each.name]) for each in worker.claim(2)))
    # The outcomes are committed, and their edges take several more transactions to resolve.
    broker.restart()

    eventually(lambda: not run.status().counts[State.AWAITING_PARENT], "every edge to resolve")
    feed = connect(broker.address).feed()
    assert Counter((each.name, each.reason) for each in feed if each.name == "released") == {
        ("released", "enqueued"): width,
        ("released", "released"): width,
    }
    assert sum(each.reason == "parent_failed" for each in feed) == width + 1


def test_parents_that_end_on_two_brokers_at_once_release_each_child_once(
    postgres_url, start_quick_broker, make_app, make_crew, connect
):
    apps = [make_app(start_quick_broker(postgres_url, lease=120).address) for _ in range(2)]
    app, width = apps[0], 40
    flow = app.workflow("pairs")
    for _ in range(width):
        flow.add_many([app.call("left"), app.call("right")]).then(app.call("child"))
    run = flow.enqueue()

    def finish(app, name):
        crew = make_crew(app)
        for _ in range(width // 2):
            crew.succeed(name, 2)

    with ThreadPoolExecutor() as pool:
        list(pool.map(finish, apps, ["left", "right"]))
    children = make_crew(apps[1]).succeed("child", width)
    assert run.wait(PATIENCE).state == "succeeded"
    released = [each.job_id for each in connect(app.url).feed() if each.reason == "released"]
    assert sorted(released) == sorted(children)


@pytest.fixture
def app(store_url, start_quick_broker, make_app):
    """An app whose broker purges succeeded and cancelled jobs at once."""
    keep = Retention(succeeded=0, cancelled=0)
    broker = start_quick_broker(store_url, lease=120, poll_interval=0.02, retention=keep)
    return make_app(broker.address)


@pytest.fixture
def after_a_purge(app):
    """Returns the names of the jobs that a whole purge has left."""

    def names():
        return sorted(job.name for job in app.admin.jobs())

    def wait():
        for _ in range(2):
            app.enqueue("canary").cancel()
            eventually(lambda: "canary" not in names(), "a purge")
        return names()

    return wait


def test_an_output_is_kept_until_its_dependants_end(app, crew, after_a_purge):
    child = app.enqueue("child", after=app.enqueue("parent"))
    crew.succeed("parent", output=b"42")
    assert after_a_purge() == ["child", "parent"]
    assert [parent.output for parent in child.parents()] == [42]
    crew.succeed("child")
    eventually(lambda: not list(app.admin.jobs()), "both to be purged")


def test_a_failed_child_keeps_its_parent_and_is_told_if_that_is_deleted(app, crew, after_a_purge):
    @app.job("parent")
    def parent() -> int: ...

    child = app.enqueue("child", after=(gone := parent.enqueue()))
    crew.succeed("parent", output=b"42")
    crew.fail("child")
    assert after_a_purge() == ["child", "parent"]
    assert app.admin.delete([gone.id]).changed == 1
    assert [(each.id, each.state) for each in child.parents()] == [(gone.id, None)]
    with pytest.raises(JobNotFound, match="has been purged"):
        list(RunningJob(Lease(job_id=child.id), uplink=None).outputs(parent))

    app.admin.requeue([child.id])
    eventually(lambda: child.status().state != "awaiting_parent", "the child not to be orphaned")


def test_a_workflow_is_retained_as_a_unit(app, crew, after_a_purge):
    flow = app.workflow("etl")
    flow.add(app.call("early"))
    flow.add(app.call("late")).then(app.call("last"))
    run = flow.enqueue()
    crew.succeed("early")
    assert after_a_purge() == ["early", "last", "late"]
    crew.fail("late")
    assert run.wait(PATIENCE).state == "failed"
    assert after_a_purge() == ["early", "last", "late"]

    run.retry()
    crew.succeed("late")
    crew.succeed("last")
    eventually(lambda: not list(app.admin.workflows()), "the workflow to be purged")
    assert not list(app.admin.jobs())
