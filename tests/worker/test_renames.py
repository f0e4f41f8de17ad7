"""Three releases of one job run side by side: as "a", renamed to "b", and renamed again to "c"."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice, permutations

import pytest

from harness import PATIENCE, eventually
from wakeline import App, Refused, State, current_job
from wakeline.outbox import JOBS_TOPIC, Relay, SqlOutbox, WakelinePublisher
from wakeline_broker.testing import Harness

ORDERS = list(permutations("abc"))


def release(app, name, aliases=()):
    @app.job(name, aliases=aliases)
    def job(text: str) -> str:
        return text

    return job


@pytest.fixture
def releases(make_app, durable_app):
    url = durable_app.url
    return {
        "a": release(make_app(url), "a"),
        "b": release(make_app(url), "b", ["a"]),
        "c": release(durable_app, "c", ["b", "a"]),
    }


@pytest.mark.parametrize("option", ["idempotency_key", "unique_key"])
def test_a_key_runs_once_under_all_of_a_jobs_names(durable_app, releases, start_worker, option):
    handles = {}
    for order in ORDERS:
        key = {option: "".join(order)}
        first, *later = (releases[name].using(**key).enqueue(name) for name in order)
        later += [durable_app.enqueue(name, {"text": "by name"}, **key) for name in "abc"]
        assert [(each.id, each.duplicate) for each in later] == [(first.id, True)] * 5
        handles[order] = later[0]

    start_worker(durable_app)
    assert [each.result(PATIENCE) for each in handles.values()] == [name for name, *_ in ORDERS]
    assert len(list(durable_app.admin.jobs())) == len(ORDERS)


def test_a_key_outlives_the_alias_and_ends_with_its_job(durable_app, releases, make_app):
    first = releases["b"].using(idempotency_key="k").enqueue("first")
    without_alias = release(make_app(durable_app.url), "b")
    assert without_alias.using(idempotency_key="k").enqueue("again").id == first.id

    keyless = releases["b"].using(idempotency_key="k").using(idempotency_key=None)
    assert not keyless.enqueue("another").duplicate
    first.cancel()
    durable_app.admin.delete([first.id])
    assert not releases["a"].using(idempotency_key="k").enqueue("anew").duplicate


def test_old_and_new_callers_racing_on_two_brokers_make_one_job(
    postgres_url, start_quick_broker, make_app
):
    old, new = (make_app(start_quick_broker(postgres_url).address) for _ in range(2))
    jobs = [release(old, "a"), release(new, "b", ["a"])]
    keys = [{option: f"{n}"} for option in ("idempotency_key", "unique_key") for n in range(20)]
    with ThreadPoolExecutor(2) as pool:
        for key in keys:
            both = [pool.submit(job.using(**key).enqueue, "text") for job in jobs]
            one, other = (each.result() for each in both)
            assert (one.id, one.duplicate) == (other.id, not other.duplicate)
    assert len(list(old.admin.jobs())) == len(keys)


async def test_a_key_runs_once_through_the_outbox_and_every_handle_follows_it(
    durable_app, releases, start_worker, tmp_path
):
    outbox, handles = SqlOutbox(f"sqlite:///{tmp_path / 'app.db'}"), {}
    await outbox.migrate()
    with closing(sqlite3.connect(tmp_path / "app.db")) as db, db:
        db.execute("BEGIN")
        for order in ORDERS:
            jobs = {name: releases[name].using(transaction=db) for name in order}
            key = "".join(order)
            handles[key] = [jobs[name].using(idempotency_key=key).enqueue(name) for name in order]
            for name in order:
                jobs[name].using(unique_key=key).enqueue(name)
        child = jobs["a"].using(after=handles["abc"][2]).enqueue("child")
    try:
        await Relay(outbox, {JOBS_TOPIC: WakelinePublisher(durable_app)}).drain()
    finally:
        await outbox.close()
    assert len(list(durable_app.admin.jobs())) == 2 * len(ORDERS) + 1

    first, _, last = handles.pop("cba")
    last.cancel()
    assert (first.status().state, last.status().id) == (State.CANCELLED, first.id)
    assert last.payload() == {"text": "c"}
    start_worker(durable_app)
    for key, same in handles.items():
        assert [await each.aresult(PATIENCE) for each in same] == [key[0]] * 3
    assert await child.aresult(PATIENCE) == "child"


def test_a_workflow_may_be_repeated_by_another_release(durable_app, releases, start_worker):
    @durable_app.job("join")
    def join() -> str:
        return "".join(current_job().outputs(releases["c"]))

    def enqueue(key, job):
        workflow = durable_app.workflow("flow", idempotency_key=key)
        last = workflow.add_many([job.call("x"), job.call("y")]).then(join.call())
        return workflow.enqueue().duplicate, last

    start_worker(durable_app)
    for first, second in permutations("abc", 2):
        assert not enqueue(first + second, releases[first])[0]
        duplicate, last = enqueue(first + second, releases[second])
        assert (duplicate, last.result(PATIENCE)) == (True, "xy")
    with pytest.raises(Refused, match="another job"):
        enqueue("ab", release(durable_app, "unrelated"))


def test_a_schedule_that_may_not_overlap_waits_for_its_job_under_the_old_name(
    durable_app, make_app, start_worker
):
    old = make_app(durable_app.url)
    old.schedule("tick", every=0.1, call=release(old, "a").call("old"), overlap=False)
    worker = start_worker(old, queues=["elsewhere"])
    eventually(lambda: list(old.admin.jobs()))
    worker.stop()

    job = release(durable_app, "b", ["a"])
    durable_app.schedule("tick", every=0.1, call=job.call("new"), overlap=False)
    start_worker(durable_app, queues=["elsewhere"]).wait_until_ready()

    def skipped():
        [schedule] = old.admin.schedules()
        return sum(run.count for run in schedule.skipped)

    before = skipped()
    eventually(lambda: skipped() > before + 1)
    assert [each.name for each in old.admin.jobs()] == ["a"]
    start_worker(durable_app)
    eventually(lambda: list(old.admin.jobs(name="b", states=[State.SUCCEEDED])))


def test_observers_and_tails_of_a_job_see_it_under_every_name(durable_app, releases, start_worker):
    seen = {"a": [], "c": []}
    for name, names in seen.items():
        observe = durable_app.observer(name, name=name, states=[State.SCHEDULED], from_start=True)
        observe(partial(lambda names, transition: names.append(transition.name), names))
    durable_app.enqueue("unrelated")
    for job in releases.values():
        job.enqueue("text")

    start_worker(durable_app)
    eventually(lambda: seen == {"a": list("abc"), "c": list("abc")})
    with durable_app.tail(name="b", from_start=True) as tail:
        assert [each.name for each in islice(tail, 3)] == list("abc")


@pytest.mark.parametrize("option", ["idempotency_key", "unique_key"])
def test_the_harness_counts_a_jobs_names_as_one(option):
    app, seen = App(), []
    old, new = release(App(), "a"), release(app, "b", ["a"])

    @app.observer("watch", name="b", states=[State.SUCCEEDED])
    def watch(transition):
        seen.append(transition.name)

    with Harness(app) as harness:
        for key, order in enumerate([(old, new), (new, old)]):
            assert [j.using(**{option: f"{key}"}).enqueue("").duplicate for j in order] == [0, 1]
        assert [each.name for each in harness.drain()] == seen == ["a", "b"]
