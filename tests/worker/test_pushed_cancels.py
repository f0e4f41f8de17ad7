"""A cancel reaches its handler at once. Leases last an hour here, so no heartbeat is ever due."""

import signal
from pathlib import Path

import pytest

from harness import eventually
from harness.typescript import needs_typescript, start_script
from wakeline import State

APPS = Path(__file__).parent / "apps"
HOUR = 3600
TYPESCRIPT = """
import { writeFileSync } from "node:fs";
const worker = new Worker({ graceMs: 3_600_000 });
worker.handle(defineJob("script"), ({ mark }, { signal }) => {
  writeFileSync(mark, "");
  return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
});
await worker.run();
"""


@pytest.fixture
def begin(tmp_path_factory):
    def begin(app, *names):
        marks = [tmp_path_factory.mktemp("marks") / name for name in names]
        handles = [app.enqueue(mark.name, {"mark": str(mark)}) for mark in marks]
        eventually(lambda: all(mark.exists() for mark in marks), "the handlers")
        return handles

    return begin


def until_cancelled(handles):
    eventually(lambda: all(each.status().state is State.CANCELLED for each in handles), "the ends")


@pytest.mark.drill
def test_every_executor_hears_at_once_of_a_cancel_sent_to_another_broker(
    postgres_url, start_quick_broker, make_app, processes, begin
):
    near, far = (start_quick_broker(postgres_url, lease=HOUR) for _ in range(2))
    app = make_app(far.address)
    options = ("--grace", "1h", "--concurrency", "4")
    worker = processes.worker("cancelled:app", *options, url=near.address, cwd=APPS)
    for name in ("loop", "thread", "process"):
        [handle] = begin(app, name)
        handle.cancel()
        until_cancelled([handle])

    [owner] = begin(app, "owner")
    [subjob] = app.admin.jobs(name="loop", states=[State.LEASED])
    owner.cancel()
    until_cancelled([owner, app.handle(subjob.id)])

    handles = begin(app, "loop", "thread", "process")
    worker.send(signal.SIGTERM)
    eventually(lambda: "stopping" in worker.output, "the drain")
    app.admin.cancel(queue="default")
    until_cancelled(handles)


@needs_typescript
def test_a_typescript_handler_hears_at_once_of_a_cancel_even_while_its_worker_drains(
    start_quick_broker, make_app, processes, begin
):
    app = make_app(start_quick_broker(lease=HOUR).address)
    worker = start_script(processes, TYPESCRIPT, url=app.url)
    first, second = begin(app, "script", "script")
    first.cancel()
    until_cancelled([first])
    worker.send(signal.SIGTERM)
    second.cancel()
    until_cancelled([second])
