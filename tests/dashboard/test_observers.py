"""Why is this observer retrying?"""

import asyncio
import threading

import pytest
from playwright.sync_api import expect

from harness import PATIENCE, eventually
from wakeline import Retry
from wakeline.worker import Worker
from wakeline_broker.access import Permission


@pytest.mark.drill
def test_an_observers_error_is_shown_and_it_can_be_retried_at_once(
    guard, store_url, page, visit, processes, cleanup, work, make_app
):
    served = guard(store_url, plain=([Permission.VIEW], None))
    app, mended, seen = served.app, threading.Event(), []

    @app.observer("billing", retry=Retry(attempts=9, backoff=3000, max_backoff=3000))
    def bill(transition) -> None:
        if not mended.is_set():
            raise ConnectionError("ledger refused hunter")
        seen.append(transition.job_id)

    worker = Worker(app)
    thread = threading.Thread(target=lambda: asyncio.run(worker.run()), daemon=True)
    thread.start()
    cleanup.callback(worker.stop, now=True)
    eventually(lambda: list(app.admin.observers()))
    job = app.enqueue("job")
    page.set_extra_http_headers({"authorization": "Bearer root"})
    page.goto(f"{served.url}/observers")
    expect(badge := page.locator("tbody .badge")).to_have_text("Retrying")
    worker.stop(now=True)
    thread.join(PATIENCE)
    expect(badge).to_have_text("No consumer")
    expect(page.get_by_role("button", name="Retry now")).to_have_count(0)
    expect(page.locator("summary")).to_have_text("ConnectionError: ledger refused hunter")

    [observer] = app.admin.observers()
    assert observer.failure.message == "ledger refused hunter"
    listing = processes.run("observers", "--url", served.address, env={"WAKELINE_TOKEN": "root"})
    assert "ledger refused hunter" in listing.output
    plain = make_app(served.address, token="plain")
    assert [each.failure.type for each in plain.admin.observers()] == ["Withheld"]
    assert "hunter" not in visit(served.url, "plain").get("/observers").text

    mended.set()
    work(app)
    page.get_by_role("button", name="Retry now").click()
    eventually(lambda: seen == [job.id])
    page.mouse.move(0, 0)  # Rows hold still under the pointer.
    expect(badge).to_have_text("Connected")
    expect(page.locator("summary")).to_have_count(0)
    assert next(iter(app.admin.audit())).action == "observer.retry"
