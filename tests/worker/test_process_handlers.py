import os
import signal
from pathlib import Path

import pytest

from harness import PATIENCE, eventually
from wakeline import JobCancelled, JobFailed, State, WakelineError


def test_a_child_has_lifespan_and_scope_and_serves_one_attempt_after_another(
    app, start_command, mark
):
    worker = start_command()
    first = (handle := app.enqueue("describe_child")).result(PATIENCE)
    assert first["pid"] != worker.pid
    assert (first["entered"], first["job"]) == (["lifespan", "scope"], handle.id)
    assert app.enqueue("describe_child").result(PATIENCE)["pid"] == first["pid"]
    assert worker.terminate() == 0
    mark(f"left-{first['pid']}")


def test_a_child_that_dies_fails_its_attempt_and_leaves_its_checkpoint(app, start_command):
    start_command()
    handle = app.enqueue("resume_in_child")
    assert handle.result(PATIENCE) == {"row": 7}
    assert "exited with status 3" in handle.status().failure.message


def test_native_code_that_holds_the_gil_in_a_child_costs_no_lease(app, start_command):
    start_command()
    assert app.enqueue("hold_gil_in_child", {"seconds": 2}).result(PATIENCE) == 1


def test_a_cancel_kills_the_childs_whole_group(app, start_command, mark, is_dead):
    start_command()
    handle = app.enqueue("stuck_in_child")
    assert eventually(lambda: handle.status().progress).message == "halfway"
    pids = [mark("started"), mark("grandchild")]
    handle.cancel()
    with pytest.raises(JobCancelled):
        handle.result(PATIENCE)
    eventually(lambda: all(map(is_dead, pids)))


def test_a_timeout_kills_the_child(app, start_command, mark, is_dead):
    start_command()
    app.enqueue("describe_child").result(PATIENCE)
    with pytest.raises(JobFailed, match="timeout of 1 s"):
        app.enqueue("stuck_in_child", timeout=1).result(PATIENCE)
    assert is_dead(mark("started"))


def test_a_childs_group_dies_with_the_worker(app, start_command, mark, is_dead):
    worker = start_command()
    app.enqueue("stuck_in_child")
    pids = [mark("started"), mark("grandchild")]
    worker.send(signal.SIGKILL)
    eventually(lambda: all(map(is_dead, pids)))


def test_a_child_hears_of_a_shutdown(app, start_command, mark):
    worker = start_command("--grace", "600s")
    handle = app.enqueue("listen_in_child")
    mark("started")
    assert worker.terminate() == 0
    mark("shutdown")
    assert handle.status().state is State.SCHEDULED


def test_a_child_finds_an_app_that_is_declared_in_the_main_script(app, processes, tmp_path):
    (tmp_path / "script.py").write_text("""
import asyncio, os
from wakeline import App
from wakeline.worker import Worker

app = App()

@app.job("parent", executor="process")
def parent():
    return os.getppid()

if __name__ == "__main__":
    asyncio.run(Worker(app, burst=True).run())
""")
    handle = app.enqueue("parent")
    script = processes.python("script.py", url=app.url)
    assert script.wait() == 0
    assert handle.result(0) == script.pid


def test_an_app_that_no_child_could_import_is_refused(app, start_worker):
    app.job("job", executor="process")(lambda: None)
    with pytest.raises(WakelineError, match="module's global"):
        start_worker(app).join()


def test_a_worker_that_is_killed_as_it_kills_a_child_leaves_nothing_stopped(
    app, processes, tmp_path, mark, is_dead, cleanup
):
    script = """
import os, signal
from wakeline.worker.process.main import run

def die_after_a_stop(group, number, killpg=os.killpg):
    killpg(group, number)
    if number == signal.SIGSTOP:
        os.kill(os.getpid(), signal.SIGKILL)

os.killpg = die_after_a_stop
run("chores:app")
"""
    apps = Path(__file__).parent / "apps"
    worker = processes.python("-c", script, url=app.url, cwd=apps, env={"MARKS": tmp_path})
    handle = app.enqueue("stuck_in_child")
    pids = [mark("started"), mark("grandchild")]
    cleanup.callback(lambda: is_dead(pids[0]) or os.killpg(pids[0], signal.SIGKILL))
    handle.cancel()
    assert worker.wait() == -signal.SIGKILL
    eventually(lambda: all(map(is_dead, pids)))


def test_a_child_takes_large_values_and_answers_many_saves_at_once(app, processes, tmp_path):
    (tmp_path / "echo.py").write_text("""
import asyncio
from wakeline import App, current_job

app = App()

@app.job("echo", executor="process")
async def echo(text):
    await asyncio.gather(*(current_job().asave_checkpoint([n, text[:9999]]) for n in range(20)))
    return text

@app.job("plain", executor="process")
def plain(text):
    current_job().save_checkpoint(text)
    return text
""")
    processes.worker("echo:app", "--concurrency", 1, url=app.url)
    texts = [letter * size for letter in "ab" for size in (1, 1_500_000)]
    names = ("echo", "plain", "plain")
    handles = [(app.enqueue(name, {"text": text}), text) for text in texts for name in names]
    assert all(handle.result(PATIENCE) == text for handle, text in handles)


def test_a_child_works_in_an_app_that_sets_a_default_socket_timeout(app, processes, tmp_path):
    (tmp_path / "impatient.py").write_text("""
import socket
from wakeline import App, Retry, current_job

socket.setdefaulttimeout(10)
app = App()

@app.job("echo", executor="process", retry=Retry(attempts=1))
def echo(text):
    current_job().save_checkpoint(1)
    return text
""")
    processes.worker("impatient:app", url=app.url)
    assert app.enqueue("echo", {"text": "a" * 1_000_000}).result(PATIENCE) == "a" * 1_000_000
