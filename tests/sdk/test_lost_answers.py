"""An operator's action that took effect is neither done twice nor said to have failed."""

import asyncio

import pytest

from harness.specimen import new_job
from harness.typescript import needs_typescript, start_script
from wakeline import App, BrokerUnavailable, NotFound, State
from wakeline.client.declarations import declare
from wakeline.v1 import worker_pb2
from wakeline_broker.contract import DeadDelivery, Failure, Observer, TransitionFilter
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.operations import bulk
from wakeline_broker.rpc.admin import AdminService
from wakeline_broker.shell.writing import resends
from wakeline_broker.stores import open_store

UNSURE = "may or may not have taken effect; `wakeline audit`"


@pytest.fixture
def app(store_url, start_quick_broker, make_app):
    return make_app(start_quick_broker(store_url, lease=120).address)


@pytest.fixture(params=["after it is stored", "before it is stored"])
def lose_answer(request, monkeypatch):
    """Loses the answer to the next action, and lets something else happen before the resend."""
    save, pending = resends.Resends._save, []

    async def save_and_fail(*arguments):
        if not pending:
            return await save(*arguments)
        if request.param.startswith("after"):
            await save(*arguments)
        await asyncio.to_thread(pending.pop())
        raise Refusal(Cause.STORE_UNAVAILABLE, "the broker failed")

    monkeypatch.setattr(resends.Resends, "_save", save_and_fail)
    yield lambda meanwhile=lambda: None: pending.append(meanwhile)
    assert not pending


@pytest.fixture
def fail(app, connect):
    def fail(count=1):
        worker = connect(app.url).worker("job")
        for lease in worker.claim(count):
            worker.finish(lease, kind=worker_pb2.OUTCOME_KIND_ABORTED)

    return fail


@pytest.mark.parametrize("by_id", [True, False])
def test_a_job_that_fails_again_before_a_requeue_is_answered_is_requeued_once(
    app, lose_answer, fail, by_id
):
    job = app.enqueue("job")
    job.cancel()
    lose_answer(fail)
    result = app.admin.requeue([job.id]) if by_id else app.admin.requeue(all=True)

    assert (result.changed, result.skipped) == (1, 0)
    assert job.status().state is State.DEAD_LETTERED


def test_a_deleted_job_is_not_missed_and_its_successor_is_spared(app, lose_answer):
    def enqueue_and_cancel():
        return app.enqueue("job", idempotency_key="k").cancel().id

    job_id = enqueue_and_cancel()
    lose_answer(enqueue_and_cancel)
    result = asyncio.run(app.admin.adelete([job_id]))

    assert (result.changed, result.refusals) == (1, {})
    assert app.handle(job_id).status().state is State.CANCELLED


@pytest.mark.parametrize("bulk", [True, False])
def test_a_cancel_does_not_undo_a_later_requeue(app, lose_answer, bulk):
    job = app.enqueue("job")
    lose_answer(lambda: app.admin.requeue([job.id]))
    assert app.admin.cancel([job.id]).changed == 1 if bulk else job.cancel()

    assert job.status().state is State.SCHEDULED


@needs_typescript
def test_a_cancel_from_typescript_does_not_undo_a_later_requeue(app, lose_answer, processes):
    lose_answer(lambda: app.admin.requeue(all=True))
    script = """
        const client = new Client();
        await (await client.enqueue(defineJob("job"), {})).cancel();
        await client.close();
    """
    assert start_script(processes, script, url=app.url).wait() == 0

    assert [job.state for job in app.admin.jobs()] == [State.SCHEDULED]


def test_each_action_on_a_workflow_is_done_once(app, lose_answer, fail):
    flow = app.workflow("flow")
    step = flow.add(app.call("job"))
    last = step.then(app.call("job"))
    run = flow.enqueue()
    fail()
    run.wait()

    lose_answer(fail)
    assert run.retry() == 2
    assert run.wait().state == "failed"
    run.retry()
    lose_answer(lambda: app.admin.requeue([step.id, last.id]))
    assert run.cancel() == 2
    assert run.cancel() == 2
    lose_answer()
    run.delete()
    with pytest.raises(NotFound):
        run.delete()


def test_each_action_on_a_schedule_is_done_once(app, lose_answer):
    def get_rid_of_its_job():
        app.admin.cancel(all=True)
        app.admin.delete(all=True)

    app.schedule("s", call=app.call("job"), every=10**9)
    declare(app.connection, app.registry)
    lose_answer(get_rid_of_its_job)
    app.admin.trigger_schedule("s")
    assert not list(app.admin.jobs())
    lose_answer(lambda: app.admin.resume_schedule("s"))
    app.admin.pause_schedule("s")
    lose_answer(lambda: declare(app.connection, app.registry))
    assert [each.paused for each in app.admin.schedules()] == [False]
    app.admin.remove_schedule("s")
    assert [each.id for each in app.admin.schedules()] == ["s"]


def test_a_pause_does_not_undo_a_later_resume(app, lose_answer):
    app.enqueue("job")
    lose_answer(lambda: app.admin.resume_queue("default"))
    app.admin.pause_queue("default")

    assert [each.action for each in app.admin.audit()] == ["queue.resume", "queue.pause"]


def test_each_action_on_an_observer_is_done_once(
    store_url, start_quick_broker, make_app, lose_answer
):
    async def register():
        store = open_store(store_url, auto_migrate=True)
        await store.enqueue([new_job()], 1.0)
        [transition] = (await store.read_feed(0, TransitionFilter(), 1)).transitions
        dead = DeadDelivery(transition, Failure("Error", "no"), 1.0)
        await store.save_observer(
            Observer(id="o", filter=TransitionFilter(), position=transition.position), dead=dead
        )
        await store.close()

    asyncio.run(register())
    app = make_app(start_quick_broker(store_url, lease=120).address)
    lose_answer()
    assert app.admin.replay("o") == 1
    lose_answer(lambda: app.enqueue("job"))
    position = app.admin.reset_observer("o", "now")
    # The feed has jumped since, and a cursor is shown where the jump lands.
    assert (position, [each.lag for each in app.admin.observers()]) == (1, [1])
    lose_answer()
    app.admin.remove_observer("o")
    assert len(list(app.admin.audit())) == 3


def test_a_retry_that_breaks_off_between_batches_goes_on_where_it_was(app, fail, monkeypatch):
    flow = app.workflow("flow")
    flow.add_many([app.call("job")] * 5)
    run = flow.enqueue()
    fail(5)
    apply, pending = bulk.changes.apply, [lambda: fail(2)]

    async def apply_and_fail(runtime, changes, now, audit=None):
        applied = await apply(runtime, changes, now, audit)
        if audit and pending:
            await asyncio.to_thread(pending.pop())
            raise Refusal(Cause.STORE_UNAVAILABLE, "the broker failed")
        return applied

    monkeypatch.setattr(bulk, "BATCH", 2)
    monkeypatch.setattr(bulk.changes, "apply", apply_and_fail)

    assert run.retry() == 5
    assert [step.state for step in run.steps()] == [State.DEAD_LETTERED] * 2 + [State.SCHEDULED] * 3


def test_an_answer_that_the_network_drops_is_fetched_again(app, make_app, start_proxy):
    proxy, job = start_proxy(app.url), app.enqueue("job")
    job.cancel()
    proxy.drop_response(b"grpc-status")

    assert make_app(proxy.address).admin.delete([job.id]).changed == 1
    assert proxy.dropped_responses == 1


def test_an_action_is_not_done_again_on_a_store_without_receipts(
    monkeypatch, start_quick_broker, start_proxy, make_app
):
    monkeypatch.setattr(resends, "Receipts", type("Absent", (), {}))
    proxy = start_proxy(start_quick_broker(lease=120).address)
    job = make_app(proxy.address).enqueue("job")
    proxy.drop_response(b"grpc-status")
    assert make_app(proxy.address).handle(job.id).cancel().state is State.CANCELLED
    proxy.drop_response(b"grpc-status")
    with pytest.raises(BrokerUnavailable, match=UNSURE):
        make_app(proxy.address).admin.delete([job.id])
    assert proxy.dropped_responses == 2


def test_an_action_that_no_broker_confirms_is_said_to_be_unsure(
    monkeypatch, start_quick_broker, cleanup
):
    async def break_off(*_):
        raise Refusal(Cause.STORE_UNAVAILABLE, "the broker failed")

    monkeypatch.setattr(AdminService, "DeleteJobs", break_off)
    cleanup.callback((app := App(start_quick_broker().address)).close)
    app.connection.patience = 0.1
    with pytest.raises(BrokerUnavailable, match=UNSURE):
        app.admin.delete(all=True)


def test_an_action_that_reached_no_broker_goes_to_the_next(app, vacant_address, cleanup):
    cleanup.callback((client := App(f"{vacant_address},{app.url}")).close)
    assert client.admin.cancel([app.enqueue("job").id]).changed == 1
