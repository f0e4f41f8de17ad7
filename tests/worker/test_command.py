"""A worker as a whole process: signals, exits and the supervisor."""

import os
import signal
from pathlib import Path

import pytest

from harness import PATIENCE, eventually
from wakeline import State


def was_handed_back(handle):
    return handle.status().timeline[-1].reason == "handed_back"


def children(tmp_path, count):
    eventually(lambda: len(list(tmp_path.glob("entered-*"))) == count)
    return [int(path.name.removeprefix("entered-")) for path in tmp_path.glob("entered-*")]


@pytest.mark.parametrize("name", ["stuck_in_thread", "stuck_in_executor", "stuck_in_child"])
@pytest.mark.drill
def test_a_stuck_handler_is_handed_back_and_does_not_block_the_exit(app, start_command, mark, name):
    worker = start_command("--grace", "0.1s")
    handle = app.enqueue(name)
    mark("started")
    assert worker.terminate() == 0
    assert was_handed_back(handle)
    mark(f"left-{worker.pid}")


def test_a_worker_whose_loop_is_blocked_for_good_hands_back_and_exits(
    app, processes, mark, tmp_path
):
    script = (
        "from wakeline.worker import run; "
        "from wakeline.worker.process import worker_process as process; "
        "process.EXIT_SECONDS = 4; run('chores:app', grace=0.1)"
    )
    apps = Path(__file__).parent / "apps"
    worker = processes.python("-c", script, url=app.url, cwd=apps, env={"MARKS": tmp_path})
    handle = app.enqueue("blocks_loop")
    mark("started")
    assert worker.terminate() == 1
    assert was_handed_back(handle)


@pytest.mark.parametrize("count", ["1", "2"])
def test_a_second_signal_cuts_the_grace_short(app, start_command, mark, count):
    worker = start_command("--grace", "600s", "--processes", count)
    handle = app.enqueue("stuck_on_loop")
    mark("started")
    os.killpg(worker.pid, signal.SIGINT)  # As a terminal does on Ctrl-C.
    worker.wait_for_output("have 600 s to finish")
    with pytest.raises(TimeoutError):
        handle.result(0.5)
    assert handle.status().state is State.LEASED
    assert worker.terminate() == 0
    assert was_handed_back(handle)


def test_the_supervisor_replaces_a_dead_child_and_its_children_die_with_it(
    app, start_command, tmp_path, is_dead
):
    supervisor = start_command("--processes", "2")
    first = children(tmp_path, 2)
    os.kill(first[0], signal.SIGKILL)
    supervisor.wait_for_output(f"worker process {first[0]} was killed by signal 9")
    everyone = children(tmp_path, 3)
    supervisor.send(signal.SIGKILL)
    eventually(lambda: all(map(is_dead, everyone)))


@pytest.mark.drill
def test_the_supervisor_waits_ever_longer_for_a_child_that_cannot_start(app, processes, tmp_path):
    (tmp_path / "broken.py").write_text(
        "import contextlib, wakeline\napp = wakeline.App()\napp.job('job')(lambda: None)\n"
        "@app.lifespan\n@contextlib.contextmanager\ndef connect():\n    yield 1 / 0\n"
    )
    supervisor = processes.worker("broken:app", "--processes", "2", url=app.url)
    supervisor.wait_for_output("restarting in 2 s")


def test_a_supervised_burst_ends_when_its_children_have(app, start_command, tmp_path):
    handle = app.enqueue("pid")
    assert start_command("--processes", "2", "--burst").wait() == 0
    assert handle.result(PATIENCE) in children(tmp_path, 2)


def test_a_refusal_ends_the_supervisor_instead_of_restarting(
    start_quick_broker, processes, tmp_path
):
    (tmp_path / "watching.py").write_text(
        "import wakeline\napp = wakeline.App()\napp.observer('watch')(lambda transition: None)"
    )
    address = start_quick_broker(history="off").address
    supervisor = processes.worker("watching:app", "--processes", "2", url=address)
    assert supervisor.wait() == 1
    [line] = supervisor.output.splitlines()
    assert "history" in line.lower()
