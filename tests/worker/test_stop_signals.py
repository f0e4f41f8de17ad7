"""However a platform signals a worker, its jobs spend no attempt."""

import contextlib
import os
import queue
import signal

import psutil
import pytest

from harness import PATIENCE, eventually
from wakeline import JobFailed, Retry, State, StopReason, current_job
from wakeline.worker.running import attempt
from wakeline_broker.testing import Harness

NAMES = [f"shell_out.{executor}" for executor in ("loop", "thread", "process")]
drill = pytest.mark.drill


@pytest.mark.parametrize(
    ("number", "reach", "count"),
    [
        (signal.SIGTERM, "programs first", "1"),
        (signal.SIGINT, "group", "1"),
        pytest.param(signal.SIGHUP, "group", "1", marks=drill),
        pytest.param(signal.SIGINT, "every process", "1", marks=drill),
        pytest.param(signal.SIGTERM, "programs first", "2", marks=drill),
        pytest.param(signal.SIGHUP, "every process", "2", marks=drill),
    ],
)
def test_a_signal_that_also_kills_a_handlers_program_costs_no_attempt(
    app, start_scripts, mark, number, reach, count
):
    worker = start_scripts("--grace", "0.5s", "--processes", count, OBSERVE="yes")
    handles = [app.enqueue(name) for name in NAMES]
    names = [*NAMES, "shell_out.observer"]
    programs = [mark(name) for name in names]
    if reach == "group":
        os.killpg(worker.pid, number)
    elif reach == "every process":
        for process in [*psutil.Process(worker.pid).children(recursive=True)[::-1], worker]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)
    else:
        for program in programs:
            os.kill(program, number)
        for name in names:
            mark(f"{name}-raises")
        worker.send(number)
    assert worker.wait() == 0
    for status in (handle.status() for handle in handles):
        assert (status.state, status.failures) == (State.SCHEDULED, 0), status.name
    assert not list(app.admin.dead_deliveries("shell_out"))
    assert [each.failures for each in app.admin.observers()] == [0]


def test_a_program_that_is_killed_while_the_worker_goes_on_fails_its_job(app, start_scripts, mark):
    start_scripts(OBSERVE="yes")
    handles = [app.enqueue(name) for name in NAMES]
    for name in [*NAMES, "shell_out.observer"]:
        os.kill(mark(name), signal.SIGTERM)
    for handle in handles:
        with pytest.raises(JobFailed, match="exited with -15"):
            handle.result(PATIENCE)
    assert eventually(lambda: list(app.admin.dead_deliveries("shell_out")))


def test_a_job_that_stops_each_worker_and_fails_is_not_handed_back_for_ever(
    app, start_worker, monkeypatch, caplog
):
    monkeypatch.setattr(attempt, "_MOST_EXCUSED_ATTEMPTS", 2)
    workers = queue.SimpleQueue()

    @app.job("poison", retry=Retry(attempts=1))
    def poison():
        workers.get().worker.stop()
        eventually(lambda: current_job().reason, "the shutdown")
        raise RuntimeError("the GPU is lost")

    handle, states = poison.enqueue(), []
    for _ in range(3):
        workers.put(worker := start_worker(app))
        worker.join()
        states.append(handle.status().state)
    assert states == [State.SCHEDULED, State.SCHEDULED, State.DEAD_LETTERED]
    assert caplog.text.count("is dead-lettered") == 1


def test_a_hangup_on_top_of_a_signal_leaves_the_grace_whole(app, start_command, mark):
    worker = start_command("--grace", "600s")
    handle = app.enqueue("stuck_on_loop")
    mark("started")
    worker.send(signal.SIGTERM)
    worker.send(signal.SIGHUP)
    worker.wait_for_output("have 600 s to finish")
    with pytest.raises(TimeoutError):
        handle.result(0.5)
    assert handle.status().state is State.LEASED


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_the_harness_also_hands_back_a_failure_during_a_shutdown(app, executor):
    job = app.job("job", executor=executor)(lambda: 1 / 0)
    with Harness(app) as harness:
        assert harness.run(job.call()).outcome == "failed"
        assert harness.run(job.call(), stop_reason=StopReason.SHUTDOWN).outcome == "handed_back"
