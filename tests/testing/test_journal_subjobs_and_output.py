"""The rules of `gather`, `spawn` and `emit`, run by the worker's own dispatcher."""

import asyncio
from contextvars import ContextVar

import pytest

from wakeline import Abort, App, JobFailed, Refused, ResultTimeout, Retry, current_job
from wakeline.worker.journal.output import Output

tenant = ContextVar("tenant")


@pytest.fixture
def jobs(app, wakeline):
    return wakeline(app)


@pytest.fixture
def pair(app):
    @app.job("pair", queue="pairs")
    def pair(number: int, padding: str = "") -> tuple[int, int]:
        if number < 0:
            raise Abort("negative")
        return number, number

    return pair


def values(handle):
    return [item.value for item in handle.stream()]


def test_gather_and_spawn_make_their_jobs_once_and_give_typed_outputs(app, pair, jobs):
    seen = []

    @app.job("owner")
    async def owner() -> str:
        job = current_job()
        assert await job.agather("none", []) == []
        seen.append(await job.agather("pairs", (pair.call(number) for number in range(3))))
        return (await job.aspawn("later", pair.using(delay=60).call(9))).id

    jobs.crash_after()
    spawned = pair.handle(owner.enqueue().result())

    assert seen == [[(0, 0), (1, 1), (2, 2)]] * 2
    assert spawned.result() == (9, 9)
    assert [each.status.queue for each in jobs.enqueued(pair)] == ["pairs"] * 4


def test_a_gathered_failure_is_returned_or_dead_letters_the_owner_at_once(app, pair, jobs):
    seen = []

    @app.job("owner")
    def owner() -> None:
        calls = [pair.call(1), pair.call(-1)]
        seen[:] = current_job().gather("lenient", calls, return_exceptions=True)
        current_job().gather("strict", calls)

    with pytest.raises(JobFailed, match=r"\(pair\) was dead-lettered: Abort: negative"):
        owner.enqueue().result()

    assert (seen[0], seen[1].failure.message) == ((1, 1), "negative")
    assert [each.outcome for each in jobs.attempts if each.name == "owner"][-1] == "aborted"


def test_a_gather_too_large_for_one_message_goes_in_parts(app, pair, jobs):
    @app.job("echo")
    def echo(text: str) -> str:
        return text

    @app.job("owner")
    def owner() -> str:
        texts = current_job().gather("big", [echo.call(letter * 1_500_000) for letter in "abc"])
        return "".join(text[0] for text in texts)

    assert owner.enqueue().result() == "abc"


def test_gather_refuses_calls_that_could_merge_and_a_replay_with_other_calls(app, pair, jobs):
    @app.job("owner", retry=Retry(attempts=1))
    def owner() -> None:
        job = current_job()
        for option in ("unique_key", "idempotency_key"):
            with pytest.raises(Refused, match=option):
                job.gather("merging", [pair.using(**{option: "k"}).call(1)])
        job.gather("pairs", [pair.call(1)] * job.attempt)

    with pytest.raises(JobFailed, match="it has 1 subjobs, and not 2"):
        owner.enqueue().result()


def test_subjobs_get_the_propagated_variables(wakeline):
    app = App(propagate=[tenant])

    @app.job("whose")
    def whose() -> str:
        return tenant.get()

    def calls():
        yield whose.call()
        tenant.set("other")
        yield whose.call()

    @app.job("owner")
    def owner() -> list[str]:
        spawned = current_job().spawn("one", whose.call())
        return [*current_job().gather("two", calls()), spawned.result()]

    wakeline(app)
    token = tenant.set("acme")
    handle = owner.enqueue()
    tenant.reset(token)

    assert handle.result() == ["acme", "other", "acme"]


def test_a_resumed_job_repeats_nothing_and_a_test_can_answer_an_item(app, jobs):
    @app.job("chat")
    def chat() -> None:
        job = current_job()
        for turn in range(3):
            job.record(f"think-{turn}", job.emit, f"thinking {turn}")
            job.emit("?")
            job.emit(job.receive("say", str, timeout=60))
        job.emit(None)

    handle, seen = chat.enqueue(), []
    for item in handle.stream():
        seen.append(item.value)
        assert not item.restarted
        if item.value == "?":
            handle.send_signal("say", f"at {item.position}")

    turns = [[f"thinking {turn}", "?", f"at {3 * turn + 2}"] for turn in range(3)]
    assert seen == [*turns[0], *turns[1], *turns[2], None]


def test_a_task_that_resumes_first_loses_no_item_and_the_slower_repeats_none(app, jobs):
    async def slow(job):
        await asyncio.sleep(0.02 if job.attempt > 1 else 0)
        job.emit("slow begun")
        await job.asleep("long", 120)

    @app.job("both")
    async def both() -> None:
        job = current_job()
        slower = asyncio.create_task(slow(job))
        await asyncio.gather(job.asleep("short", 60))
        job.emit("quick done")
        await slower

    assert values(both.enqueue()) == ["slow begun", "quick done"]


def test_a_deploy_that_emits_less_before_a_wait_loses_nothing_after_it(app, jobs):
    @app.job("changed")
    def changed() -> None:
        job = current_job()
        for _ in range(3 if job.attempt == 1 else 1):
            job.emit("old")
        job.sleep("rest", 60)
        job.emit("new")

    assert values(changed.enqueue()) == ["old", "old", "old", "new"]


def test_items_come_again_after_a_failure_and_the_first_says_so(app, jobs):
    @app.job("flaky")
    def flaky() -> None:
        current_job().emit("hello")
        if current_job().attempt == 1:
            raise OSError

    items = [(item.value, item.restarted) for item in flaky.enqueue().stream()]

    assert items == [("hello", False), ("hello", True)]


async def test_an_async_test_streams_until_the_job_can_go_no_further(app, jobs):
    @app.job("stuck")
    async def stuck() -> None:
        current_job().emit(1)
        await current_job().areceive("never")

    items = aiter((await stuck.aenqueue()).stream(int))

    assert (await anext(items)).value == 1
    with pytest.raises(ResultTimeout, match=r"cannot end: it is scheduled \(signal\)"):
        await anext(items)


def test_what_a_function_emitted_is_stored_before_its_entry(app, jobs, monkeypatch):
    monkeypatch.setattr(Output, "_on_answer", lambda *_: None)  # The broker is slow to answer.

    @app.job("talk")
    def talk() -> None:
        job = current_job()
        job.record("say", lambda: [job.emit(word) for word in "abc"])

    jobs.crash_after("say")

    assert values(talk.enqueue()) == ["a", "b", "c"]


def test_a_function_that_is_recorded_beside_a_failed_one_loses_no_item(app, jobs):
    async def slow() -> None:
        await asyncio.sleep(0.02)
        current_job().emit("slow")

    async def quick() -> None:
        if current_job().attempt == 1:
            raise OSError

    @app.job("both")
    async def both() -> None:
        job = current_job()
        await asyncio.gather(job.arecord("slow", slow), job.arecord("quick", quick))

    assert values(both.enqueue()) == ["slow"]
