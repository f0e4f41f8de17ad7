import random
from datetime import UTC, datetime

import pytest

from harness import PATIENCE, eventually
from wakeline import NotFound, Refused, State, current_job


def test_a_worker_declares_its_limits_before_it_claims(durable_app, start_worker, gate):
    app = durable_app
    app.queue("default", concurrency=1)
    app.job("hold")(lambda: gate.wait())
    first, second = app.enqueue("hold"), app.enqueue("hold")
    start_worker(app)
    eventually(lambda: first.status().state is State.LEASED)
    assert second.status().waiting_for == "concurrency_limit"
    gate.set()
    second.result(PATIENCE)


def test_declaring_waits_for_an_absent_broker_and_does_not_hold_up_a_stop(
    make_app, start_worker, start_quick_broker, vacant_address, caplog
):
    app = make_app(vacant_address)
    app.queue("default", per_key=3)
    app.job("job")(lambda: None)
    impatient, patient = start_worker(app), start_worker(app)
    eventually(lambda: caplog.text.count("keeps trying") == 2)
    impatient.stop()
    start_quick_broker(listen=vacant_address)
    patient.wait_until_ready()
    assert [queue.settings.limits.per_key for queue in app.admin.queues()] == [3]


@pytest.mark.parametrize("burst", [False, True])
@pytest.mark.drill
def test_weights_share_a_worker_between_queues(
    store_url, start_quick_broker, make_app, start_worker, burst
):
    broker = start_quick_broker(store_url)
    # Each claim of a burst worker is a draw, and one run in 560 would draw "a" 60 times over.
    broker.server.broker.runtime.chance = random.Random(0).random
    app, served = make_app(broker.address), []
    app.job("job")(lambda: served.append(current_job().queue))
    app.enqueue_many(app.call("job", queue=queue) for queue in "ab" * 60)
    start_worker(app, queues={"a": 9, "b": 1}, concurrency=1, burst=burst)
    eventually(lambda: len(served) == 120)
    assert 3 <= served[:60].count("b") <= 9


@pytest.mark.parametrize(("span", "held"), [("waiting", False), ("unfinished", True)])
def test_a_unique_key_is_held_as_long_as_asked(durable_app, start_worker, gate, span, held):
    job = durable_app.job("job")(lambda: gate.wait()).using(unique_key="u", unique_while=span)
    first = job.enqueue()
    assert job.enqueue().id == first.id
    start_worker(durable_app)
    eventually(lambda: first.status().state is State.LEASED)
    assert job.enqueue().duplicate is held
    gate.set()
    first.result(PATIENCE)


def test_a_scheduled_job_knows_its_tick_under_every_executor(durable_app, processes, tmp_path):
    (tmp_path / "ticking.py").write_text("""
from wakeline import App, current_job

app = App()

def plain():
    return [current_job().schedule_id, current_job().tick.timestamp()]

async def coroutine():
    return plain()

for executor, handler in {"loop": coroutine, "thread": plain, "process": plain}.items():
    job = app.job(executor, executor=executor)(handler)
    app.schedule(f"every-{executor}", every=0.5, call=job.call(), overlap=False)
""")
    app = durable_app
    processes.worker("ticking:app", url=app.url)
    for name in ("loop", "thread", "process"):
        job = eventually(lambda name=name: next(iter(app.admin.jobs(name=name)), None))
        schedule_id, tick = app.handle(job.id).result(PATIENCE)
        assert (schedule_id, tick % 0.5) == (f"every-{name}", 0)
        assert job.origin.tick == datetime.fromtimestamp(tick, UTC)
    eventually(lambda: [each.declared for each in app.admin.schedules()] == [True] * 3)


def test_a_reset_observer_sees_the_feed_again_and_a_stopped_one_can_be_removed(
    durable_app, start_worker
):
    app, seen = durable_app, []
    app.observer("log")(lambda transition: seen.append(transition.job_id))
    worker = start_worker(app).wait_until_ready()
    job_id = app.enqueue("job").id
    eventually(lambda: [each.lag for each in app.admin.observers()] == [0])
    assert app.admin.reset_observer("log", "start") == 0
    eventually(lambda: seen == [job_id] * 2)
    with pytest.raises(Refused):
        app.admin.remove_observer("log")
    worker.stop()
    eventually(lambda: not any(each.consumer_id for each in app.admin.observers()))
    app.admin.remove_observer("log")
    with pytest.raises(NotFound):
        app.admin.reset_observer("log", "now")
