import re

import httpx
import pytest

from harness import eventually
from wakeline import App

APP = """
import logging, pathlib, time, wakeline
from wakeline.worker.process import supervisor, worker_process

worker_process.STUCK_SECONDS = supervisor.STUCK_SECONDS = 1.0
app = wakeline.App()

@app.job("block")
async def block():
    logging.info("blocking")
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
"""


@pytest.mark.parametrize("count", ["1", "2"])
def test_a_worker_is_ready_with_its_broker_and_live_while_its_loops_turn(
    start_quick_broker, processes, tmp_path, cleanup, vacant_address, count
):
    broker = start_quick_broker(lease=30, listen=vacant_address)
    (tmp_path / "tasks.py").write_text(APP)
    options = ("--processes", count, "--health-listen", "127.0.0.1:0")
    worker = processes.worker("tasks:app", *options, url=broker.address)
    worker.wait_for_output("answering probes")
    address = re.search(r"probes on (\S+)", worker.stderr)[1]
    client = cleanup.enter_context(httpx.Client(base_url=address, trust_env=False))

    def becomes(*statuses):
        eventually(
            lambda: tuple(client.get(p).status_code for p in ("/livez", "/readyz")) == statuses
        )

    becomes(200, 200)
    assert client.get("/").status_code == 404
    app = App(broker.address)
    cleanup.callback(app.close)
    job = app.enqueue("block")
    worker.wait_for_output(f"job={job.id} attempt=1: blocking")
    becomes(503, 503)
    (tmp_path / "go").touch()
    job.result(60)
    becomes(200, 200)
    broker.close()
    becomes(200, 503)
    assert worker.terminate() == 0


def test_an_address_that_cannot_be_used_is_one_line(quick_broker, processes, tmp_path):
    (tmp_path / "tasks.py").write_text(APP)
    for address, remedy in [("8080", "HOST:PORT"), (quick_broker.address, "choose another")]:
        run = processes.run("worker", "tasks:app", "--health-listen", address)
        assert run.returncode
        [line] = run.output.splitlines()
        assert remedy in line
