"""Jobs that one release queued meet the handlers of the next."""

import pytest

from harness import PATIENCE, eventually
from wakeline import App, Retry, State
from wakeline.outbox.kafka import KafkaConsumer, KafkaPublisher
from wakeline.worker import Worker

ONCE = Retry(attempts=1)
CODECS = [("json", "none"), ("msgpack", "zstd"), ("protobuf", "gzip")]


def before(to: str, copies: int = 1) -> str:
    return f"{to} {copies}"


def added(to: str, copies: int = 1, urgent: bool = False) -> str:
    return f"{to} {copies}"


def required(to: str, urgent: bool, copies: int = 1) -> str: ...
def removed(to: str) -> str: ...
def renamed(to: str, count: int = 1) -> str: ...
def retyped(to: str, copies: str = "1") -> str: ...


def reordered(copies: int = 1, to: str = "") -> str:
    return f"{to} {copies}"


def test_arguments_reach_a_changed_handler_by_name_or_fail_until_a_rollback(
    durable_app, make_app, start_worker
):
    old, new = durable_app, make_app(durable_app.url)
    misfits = {required: "urgent", removed: "copies", renamed: "copies", retyped: "copies"}
    handles = {}
    for function in (added, reordered, *misfits):
        for n, (serializer, compressor) in enumerate(CODECS):
            name = f"{function.__name__} {serializer}"
            job = old.job(name, serializer=serializer, compressor=compressor)(before)
            handles[function, n] = job.enqueue("ann", 2)
            serializer, compressor = CODECS[n - 1]
            new.job(name, serializer=serializer, compressor=compressor, retry=ONCE)(function)

    start_worker(new, burst=True).join()
    for (function, _), handle in handles.items():
        if parameter := misfits.get(function):
            failure = handle.status().failure
            assert failure.type == "ArgumentMismatch"
            assert parameter in failure.message
    old.admin.requeue(states=[State.DEAD_LETTERED])
    start_worker(old, burst=True).join()
    assert {handle.result(0) for handle in handles.values()} == {"ann 2"}


def test_a_queued_job_keeps_what_its_enqueue_said_and_takes_the_rest_from_its_worker(
    durable_app, make_app, start_worker
):
    old, new = durable_app, make_app(durable_app.url)
    job = old.job("send", queue="old", retry=Retry(attempts=5))(before)

    @new.job("send", queue="new", retry=ONCE)
    async def send(to: str, copies: int = 3) -> str:
        if not to:
            raise ValueError(to)
        return f"{to} {copies}"

    given, left_out, failing = job.enqueue("ann", 1), job.enqueue("bob"), job.enqueue("")
    with_policy = job.using(retry=Retry(attempts=2, backoff=0)).enqueue("")
    start_worker(new, queues=["new"]).wait_until_ready()
    assert (given.status().queue, given.status().waiting_for) == ("old", "no_worker")

    start_worker(new)
    assert (given.result(PATIENCE), left_out.result(PATIENCE)) == ("ann 1", "bob 3")
    for handle, attempts in ((failing, 1), (with_policy, 2)):
        eventually(lambda handle=handle: handle.status().state is State.DEAD_LETTERED)
        assert handle.status().failures == attempts


def test_a_misspelt_option_is_refused_by_name(app):
    job, typo = app.job("send")(before), {"colour": 1}
    for call in (
        lambda: App(**typo),
        lambda: KafkaPublisher("127.0.0.1:1", **typo),
        lambda: KafkaConsumer("127.0.0.1:1", "topic", "group", **typo),
        lambda: Worker(app, **typo),
        lambda: app.job("other", **typo),
        lambda: app.observer("watch", **typo),
        lambda: app.queue("mail", **typo),
        lambda: app.schedule("tick", "@daily", job.call("ann"), **typo),
        lambda: app.workflow("flow", **typo),
        lambda: job.using(**typo),
        lambda: job.enqueue("ann", **typo),
        lambda: app.enqueue("send", {"to": "ann"}, **typo),
        lambda: app.enqueue_many([job.call("ann")], **typo),
        lambda: app.tail(**typo),
        lambda: app.admin.jobs(**typo),
        lambda: app.admin.cancel(all=True, **typo),
        lambda: app.admin.requeue(all=True, **typo),
        lambda: app.admin.delete(all=True, **typo),
    ):
        with pytest.raises(TypeError, match="colour"):
            call()
    assert not list(app.admin.jobs())
