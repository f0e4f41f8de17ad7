"""A job that is requeued after an operator has deleted its parent."""

import pytest

from harness import eventually
from wakeline import State
from wakeline_broker.shell.maintenance.retention import Retention


def ends_for_its_parent(child, parent, reaches):
    reaches(State.CANCELLED, child)
    failure = child.status().failure
    assert failure.type == "ParentFailed"
    assert failure.message == f"parent {parent.id} was deleted, with no record of its success"


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_job_does_not_run_without_a_parent_that_had_to_succeed(app, crew, reaches, ending):
    parent = app.enqueue("parent")
    children = app.enqueue_many([app.call("child", after=parent)] * 3)
    grandchild = app.enqueue("grandchild", after=children[0])
    crew.fail("parent") if ending == "failed" else parent.cancel()
    reaches(State.CANCELLED, *children, grandchild)
    assert app.admin.delete([parent.id]).changed == 1

    for _ in range(2):
        assert app.admin.requeue(states=[State.CANCELLED]).changed == 4
        for child in children:
            ends_for_its_parent(child, parent, reaches)
        reaches(State.CANCELLED, grandchild)


def test_a_job_runs_without_a_parent_that_succeeded_or_only_had_to_end(app, crew, reaches):
    good, bad = app.enqueue("good"), app.enqueue("bad")
    child, sibling = app.enqueue_many([app.call("child", after=good, after_end=bad)] * 2)
    app.admin.cancel([child.id, sibling.id])
    crew.succeed("good")
    crew.fail("bad")
    assert app.admin.delete([good.id, bad.id]).changed == 2
    assert app.admin.delete([sibling.id]).changed == 1

    for _ in range(2):
        app.admin.requeue([child.id])
        assert crew.fail("child") == [child.id]


def test_a_retried_workflow_does_not_run_without_its_failed_parent(app, crew, reaches):
    parent, flow = app.enqueue("parent"), app.workflow("flow")
    step = flow.add(app.call("step"), after=parent)
    run = flow.enqueue()
    crew.fail("parent")
    reaches(State.CANCELLED, step)
    app.admin.delete([parent.id])

    assert run.retry() == 1
    ends_for_its_parent(step, parent, reaches)


def test_the_steps_of_a_deleted_workflow_count_as_they_ended(app, crew, reaches):
    flow = app.workflow("flow")
    good, bad = flow.add(app.call("good")), flow.add(app.call("bad"))
    run = flow.enqueue()
    free, barred = app.enqueue("free", after=good), app.enqueue("barred", after=[good, bad])
    app.admin.cancel([free.id, barred.id])
    crew.succeed("good")
    crew.fail("bad")
    run.delete()

    app.admin.requeue([free.id, barred.id])
    ends_for_its_parent(barred, bad, reaches)
    reaches(State.SCHEDULED, free)


def test_retention_keeps_a_failed_parent_for_the_child_that_it_cancelled(
    store_url, start_quick_broker, make_app, make_crew, reaches
):
    keep = Retention(dead_lettered=0)
    app = make_app(
        start_quick_broker(store_url, lease=120, poll_interval=0.02, retention=keep).address
    )
    parent = app.enqueue("job")
    child, other = app.enqueue("child", after=parent), app.enqueue("job")
    for _ in range(2):
        make_crew(app).fail("job")
    eventually(lambda: other.payload() is None, "a purge")

    app.admin.requeue([child.id])
    reaches(State.CANCELLED, child)
    assert child.status().failure.message == f"parent {parent.id} is dead_lettered"
