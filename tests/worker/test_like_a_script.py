"""What works in a script works in a handler."""

import signal

import pytest

from harness import PATIENCE, eventually

EVERYWHERE = {
    "pools": 3,
    "terminate_at_once": [-signal.SIGTERM],
    "inherited": "[] [False, False] ''",
    "own_loop": ["own", "lifespan's"],
    "all_tasks": True,
    "fork_exits": 7,
    "fork_raises": 1,
    "fork_returns": 0,
}


@pytest.mark.parametrize(
    ("processes_count", "scoped"), [("1", ""), pytest.param("2", "yes", marks=pytest.mark.drill)]
)
def test_pools_forks_programs_loops_and_signals_work_as_in_a_script(
    app, start_scripts, processes_count, scoped
):
    start_scripts("--processes", processes_count, "--concurrency", "1", SCOPED=scoped)
    for name, expected in EVERYWHERE.items():
        for executor in ("process", "thread", "loop"):
            assert app.enqueue(f"{name}.{executor}").result(PATIENCE) == expected, (name, executor)
    assert app.enqueue("alarm").result(PATIENCE) == "rang"
    assert app.enqueue("left_over").result(PATIENCE) == [0, False]


def test_an_async_handler_has_the_main_thread_right_after_a_def(app, start_scripts):
    handles = [app.enqueue(name) for name in ["lend_loop", "on_main_thread"] * 10]
    start_scripts("--concurrency", "1")
    assert [handle.result(PATIENCE) for handle in handles] == [None, True] * 10


def test_a_reused_child_keeps_a_usable_current_loop_and_its_threads(app, start_scripts):
    start_scripts("--concurrency", "1")
    endings = ["run another", "close it", ""]
    uses = [app.enqueue("current_loop", {"then": each}).result(PATIENCE) for each in endings]
    assert uses == [1, 2, 1]
    assert len({app.enqueue("threads_started").result(PATIENCE) for _ in range(3)}) == 1


@pytest.mark.parametrize("ending", ["cancel", "the worker's death"])
def test_a_program_in_a_session_of_its_own_dies_with_its_handler(
    app, start_scripts, mark, is_dead, ending
):
    worker = start_scripts()
    handle = app.enqueue("own_session")
    grandchild = mark("grandchild")
    handle.cancel() if ending == "cancel" else worker.send(signal.SIGKILL)
    eventually(lambda: is_dead(grandchild))


def test_a_worker_takes_back_the_stop_signals_that_an_async_handler_took(app, start_scripts):
    worker = start_scripts()
    app.enqueue("take_signals").result(PATIENCE)
    assert worker.terminate() == 0
