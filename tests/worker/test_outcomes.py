"""Whatever a handler does ends its own attempt in the right way, and touches no other."""

import asyncio

import pytest

from harness import PATIENCE, eventually
from wakeline import (
    Abort,
    JobFailed,
    Refused,
    Retry,
    Snooze,
    State,
    Undecodable,
    WakelineError,
    current_job,
)

ONCE = Retry(attempts=1)
LIMIT = 2 * 1024 * 1024


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no words")


def declare(app, executor, body, **options):
    async def on_loop():
        return body()

    def in_thread():
        return body()

    return app.job("job", **options)(on_loop if executor == "loop" else in_thread)


def failure_of(handle):
    with pytest.raises(JobFailed):
        handle.result(PATIENCE)
    return handle.status().failure


@pytest.fixture(params=["loop", "thread"])
def executor(request):
    return request.param


def test_a_handler_sees_its_job_and_its_result_comes_back(app, start_worker, executor):
    def body():
        job = current_job()
        return [job.id, job.name, job.queue, job.key, job.attempt, job.stop_reason, job.checkpoint]

    handle = declare(app, executor, body, queue="q").using(key="acme").enqueue()
    start_worker(app)
    assert handle.result(PATIENCE) == [handle.id, "job", "q", "acme", 1, None, None]


def test_there_is_no_current_job_outside_a_handler():
    with pytest.raises(WakelineError, match="outside a job"):
        current_job()


def test_any_exception_fails_its_attempt_and_spares_the_worker(app, start_worker, executor):
    kinds = [SystemExit, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError]
    kinds += [Unprintable, Undecodable]
    remaining = iter(kinds)

    def body():
        raise next(remaining)()

    job = declare(app, executor, body, retry=ONCE)
    start_worker(app, concurrency=1)
    for kind in kinds:
        handle = job.enqueue()
        assert failure_of(handle).type == kind.__name__
        assert handle.status().state is State.DEAD_LETTERED


def test_a_snooze_spends_no_attempt_and_an_abort_spends_them_all(app, start_worker, executor):
    def body():
        raise Snooze(0.01) if current_job().attempt < 4 else Abort("hopeless")

    handle = declare(app, executor, body, retry=Retry(attempts=2, backoff=0)).enqueue()
    start_worker(app)
    assert failure_of(handle).message == "hopeless"
    assert handle.status().attempt == 4


def test_bytes_that_cannot_be_decoded_are_quarantined_and_misfits_are_retried(
    app, start_worker, connect
):
    @app.job("double", retry=Retry(attempts=2, backoff=0))
    def double(number: int):
        return 2 * number

    client = connect(app.url)
    garbage = app.handle(client.enqueue("double", payload=b"\xff{"))
    misfit = app.handle(client.enqueue("double", {"number": "two"}))
    start_worker(app)
    assert failure_of(garbage).type == "Undecodable"
    assert (garbage.status().state, garbage.status().attempt) == (State.QUARANTINED, 1)
    assert "number" in failure_of(misfit).message
    assert (misfit.status().state, misfit.status().attempt) == (State.DEAD_LETTERED, 2)


def test_an_output_that_cannot_be_encoded_fails_the_attempt(app, start_worker, executor):
    handle = declare(app, executor, object, retry=ONCE).enqueue()
    start_worker(app)
    assert failure_of(handle).type == "OutputMismatch"


def test_a_renamed_job_takes_its_old_backlog(app, start_worker):
    handle = app.enqueue("old")
    declare(app, "loop", lambda: current_job().name, aliases=["old"])
    start_worker(app)
    assert handle.result(PATIENCE) == "old"


def test_oversized_payloads_and_outputs_are_refused_and_tracebacks_are_cut(
    durable_app, start_worker
):
    app = durable_app

    @app.job("repeat")
    def repeat(text: str, times: int) -> str:
        return text * times

    @app.job("shout", retry=ONCE)
    def shout():
        raise ValueError("first" + "é" * 3 * LIMIT + "last")

    start_worker(app)
    with pytest.raises(Refused) as refused:
        repeat.enqueue("x" * LIMIT, 1)
    assert refused.value.size > refused.value.limit == LIMIT

    too_large = repeat.enqueue("x", 3 * LIMIT)
    message = failure_of(too_large).message.replace(",", "")
    assert str(3 * LIMIT + 2) in message
    assert str(LIMIT) in message
    assert too_large.status().attempt == 1

    failure = failure_of(shout.enqueue())
    assert len((failure.type + failure.message + failure.traceback).encode()) <= 16 * 1024
    assert failure.traceback.startswith("Traceback")
    assert "in shout" in failure.traceback
    assert (failure.message[:5], failure.message[-4:]) == ("first", "last")

    largest = app.enqueue_many(repeat.call("x", LIMIT - 2) for _ in range(3))
    assert [len(handle.result(PATIENCE)) for handle in largest] == [LIMIT - 2] * 3


def test_an_error_with_a_nul_and_a_surrogate_is_recorded_among_good_reports(
    durable_app, start_worker
):
    app = durable_app
    together = asyncio.Barrier(100)

    @app.job("job", retry=ONCE)
    async def job(number: int) -> int:
        await together.wait()
        if number == 50:
            raise ValueError("nul \0 surrogate \ud800")
        return number

    handles = app.enqueue_many(job.call(number) for number in range(100))
    start_worker(app, concurrency=100)
    assert failure_of(handles.pop(50)).message == r"nul \x00 surrogate \ud800"
    assert [handle.result(PATIENCE) for handle in handles] == [*range(50), *range(51, 100)]


def test_progress_arrives_even_if_it_is_odd(app, start_worker, gate):
    def body():
        current_job().progress(7, "\ud800")
        gate.wait()

    handle = declare(app, "thread", body).enqueue()
    start_worker(app)
    progress = eventually(lambda: handle.status().progress)
    assert (progress.fraction, progress.message) == (1, r"\ud800")


def test_a_checkpoint_reaches_the_next_attempt(app, start_worker):
    @app.job("count", retry=Retry(attempts=4, backoff=0))
    async def count():
        job = current_job()
        if job.attempt == 3:
            with pytest.raises(Refused, match="over the limit"):
                job.save_checkpoint("x" * LIMIT)
            return job.checkpoint
        if job.attempt == 1:
            job.save_checkpoint(["blocking"])
        else:
            await job.asave_checkpoint([*job.checkpoint, "awaited"])
        raise ValueError("again")

    start_worker(app)
    assert count.enqueue().result(PATIENCE) == ["blocking", "awaited"]
