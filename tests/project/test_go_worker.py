"""What the conformance kit does not ask of the Go worker. `make polyglot` runs the kit on it."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from wakeline import App, JobFailed, Retry

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
@pytest.mark.drill
def test_the_go_worker_fails_a_job_that_panics_or_does_not_fit_and_carries_on(
    quick_broker, processes, tmp_path
):
    program = tmp_path / "go_worker"
    subprocess.run(["go", "build", "-o", program], cwd=ROOT / "examples/go_worker", check=True)
    settings = {"WAKELINE_URL": quick_broker.address, "WAKELINE_CONCURRENCY": "1"}
    worker = processes.start(program, env=settings)

    with closing(App(quick_broker.address)) as app:
        for size, cause in [(-1, "panic"), ("three", "cannot unmarshal string")]:
            job = app.enqueue("conformance.fill", {"size": size}, retry=Retry(attempts=1))
            with pytest.raises(JobFailed, match=cause):
                job.result(timeout=60)
        assert app.enqueue("conformance.fill", {"size": 3}).result(timeout=60) == "xxx"
    assert worker.terminate() == 0
