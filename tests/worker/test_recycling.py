"""`--max-jobs` and `--max-memory` replace a process between jobs."""

import re
from collections import Counter
from pathlib import Path

import pytest

from harness import PATIENCE
from wakeline import Refused
from wakeline.worker.recycling import Recycling

drill = pytest.mark.drill


@pytest.fixture
def start(processes, app, tmp_path):
    def start(*arguments, **variables):
        folder, env = Path(__file__).parent / "apps", {"MARKS": tmp_path, **variables}
        return processes.worker("recycled:app", *arguments, url=app.url, cwd=folder, env=env)

    return start


@pytest.mark.parametrize(
    ("executor", "options"),
    [
        ("thread", "--concurrency 32"),
        pytest.param("thread", "--concurrency 3 --processes 2", marks=drill),
        pytest.param("process", "--concurrency 1", marks=drill),
    ],
)
def test_no_process_runs_more_than_its_jobs_and_none_is_repeated(
    app, start, mark, executor, options
):
    handles = [app.enqueue(f"work.{executor}") for _ in range(25)]
    worker = start("--max-jobs", "10", "--burst", *options.split())
    assert worker.wait() == 0
    counts = Counter(handle.result(0) for handle in handles)
    assert max(counts.values()) == 10
    assert "processes" in options or sorted(counts.values()) == [5, 10, 10]
    assert {handle.status().attempt for handle in handles} == {1}
    assert all(mark(f"left-{pid}") for pid in counts)
    assert "WARNING" not in worker.output
    assert ("replacing this process" in worker.output) == (executor == "thread")


@drill
def test_a_job_that_outlasts_the_grace_is_left_to_finish(app, start):
    slow, quick, later = (app.enqueue("work.thread", {"seconds": each}) for each in (2, 0, 0))
    start("--max-jobs", "2", "--grace", "0s")
    assert slow.result(PATIENCE) == quick.result(PATIENCE) != later.result(PATIENCE)
    assert slow.status().attempt == 1


@drill
@pytest.mark.parametrize("executor", ["thread", "process"])
def test_the_job_after_one_that_leaks_too_much_gets_a_new_process(app, start, executor):
    handles = [app.enqueue(f"work.{executor}", {"megabytes": each}) for each in (0, 300, 0, 0)]
    worker = start("--max-memory", "300MB", "--concurrency", "1")
    first, leaky, third, fourth = (handle.result(PATIENCE) for handle in handles)
    assert first == leaky != third == fourth
    assert worker.terminate() == 0


@drill
def test_a_process_that_starts_over_its_limit_still_runs_a_job(app, start):
    handles = [app.enqueue("work.thread") for _ in range(2)]
    assert start("--max-memory", "1MB", "--concurrency", "1", "--burst").wait() == 0
    assert len({handle.result(0) for handle in handles}) == 2


@drill
def test_an_observer_that_leaks_gets_a_new_process(app, start, mark):
    start("--max-memory", "300MB", OBSERVE="yes")
    first = mark(app.enqueue("elsewhere").id)
    mark(f"left-{first}")
    assert mark(app.enqueue("elsewhere").id) != first


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GB", 2 * 10**9), ("1.5 gib", 3 * 2**29), ("512Mi", 2**29), ("500M", 5 * 10**8)],
)
def test_a_size_is_read_in_either_kind_of_unit(text, size):
    assert Recycling.checked(None, text).max_memory == size


@pytest.mark.parametrize("text", ["2000", "", "-1GB", "0MB", "2 GBs", "lots", "1e3MB"])
def test_a_size_that_is_not_clear_is_refused_by_name(text):
    with pytest.raises(Refused, match="max_memory"):
        Recycling.checked(None, text)


@drill
def test_a_job_that_waits_for_another_gets_a_successor_to_run_it(app, start):
    worker = start("--max-jobs", "1", "--grace", "0s")
    handle = app.enqueue("waits")
    assert handle.result(PATIENCE) != app.enqueue("work.thread").result(PATIENCE)
    assert worker.terminate() == 0


@drill
def test_a_successor_has_only_the_slots_that_a_long_job_leaves(app, start, mark, tmp_path):
    long = app.enqueue("held", {"name": "long"})
    app.enqueue("work.thread"), app.enqueue("work.thread")
    worker = start("--max-jobs", "3", "--concurrency", "2", "--grace", "0s")
    worker.wait_for_output("replacing this process")
    app.enqueue("held", {"name": "second"})
    assert mark("second") != mark("long")
    third = app.enqueue("work.thread")
    with pytest.raises(TimeoutError):
        third.result(1)
    (tmp_path / "long").unlink()
    assert third.result(PATIENCE) == mark("second")
    assert (long.result(PATIENCE), long.status().attempt) == (None, 1)
    assert worker.terminate() == 0
    assert len(set(re.findall(r" \[(\d+)\] wakeline", worker.output))) == 2  # One successor.
