"""Where a job is, why it was slow, how a schedule went, and what a worker runs."""

import gzip
import html
import re
import threading
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from playwright.sync_api import expect

from harness import PATIENCE, eventually
from wakeline import Retry, current_job
from wakeline_broker.access import Permission
from wakeline_broker.contract import Content, PayloadStart
from wakeline_broker.dashboard import wording
from wakeline_broker.dashboard.pages import arguments
from wakeline_stores.sql.jobs import search


def listed(visitor, **query):
    response = visitor.get("/jobs", params=query)
    assert response.status_code == 200, query
    return re.findall(r'id="job-([^"]+)"', response.text)


def test_a_search_takes_what_people_type_and_paste(served, visit):
    visitor, app = visit(served.url), served.app
    mine = app.enqueue("send", queue="mail", key="acme", tags=["vip"]).id
    padded = app.enqueue("other", key=" acme").id
    for pasted in (
        *(mine, f" {mine.upper()}\n", f'"{mine}"', mine.replace("-", ""), f"job_id={mine},"),
        *(f"{served.url}/jobs/{mine}?x=1#timeline", mine[-8:], f" …{mine[-8:].upper()} "),
    ):
        assert listed(visitor, job=pasted) == [mine], pasted
    for absent in ("0" * 8, "0" * 32):
        assert "No job matches" in visitor.get("/jobs", params={"job": absent}).text
    assert listed(visitor, name="send ", queue=" mail", key=" acme ", tag="vip\t") == [mine]
    [link] = re.findall(r'href="(/jobs\?key=[^"]+)"', visitor.get(f"/jobs/{padded}").text)
    assert re.findall(r'id="job-([^"]+)"', visitor.get(link).text) == [padded]

    soon = datetime.now(UTC) + timedelta(hours=1)
    for time in (f"{soon:%Y-%m-%d %H:%M}", wording.instant(soon.timestamp()), soon.isoformat()):
        assert listed(visitor, name="send", since="2 hours ago", until=time) == [mine]
        assert listed(visitor, since=time) == []
    for long_ago in ("1h", "1970-01-01", "1900-01-01", "99999d"):
        assert listed(visitor, until=long_ago) == []
    for wrong in ({"since": "soon"}, {"since": "1h", "until": "2h"}, {"max_duration": "0"}):
        assert visitor.get("/jobs", params=wrong).status_code == 400


def test_rows_show_arguments_only_to_those_who_may_see_them(guard, visit):
    served = guard(plain=([Permission.VIEW], None))
    served.app.enqueue("send", {"to": "ada@example.com"}, tags=["import-7"])
    full, plain = (visit(served.url, token).get("/jobs").text for token in ("root", "plain"))
    assert '{"to":"ada@example.com"}' in html.unescape(full)
    assert "ada@" not in plain
    assert "import-7" in plain


def test_a_preview_never_expands_much():
    def line(data, *kind, size=None):
        return arguments.line(PayloadStart(Content(data, *kind), size or len(data)))

    bomb = gzip.compress(b" " * 10_000_000)
    assert line(bomb, "", "gzip") == f"{len(bomb):,} bytes gzip"
    assert line(gzip.compress(b'{"a":1}'), "", "gzip") == '{"a":1}'
    assert line(msgspec.msgpack.encode({"a": 1}), "application/msgpack") == '{"a":1}'
    assert line(b'{"a":"' + b"x" * 999, size=99_999) == '{"a":"' + "x" * 113 + "…"
    assert line(b"", size=2_000_000) == "2,000,000 bytes"
    assert line(b"\xff", "image/png") == "1 byte"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(43 * 3600, "1 d 19 h"), (7140, "1 h 59 min"), (86399, "1 d"), (119, "2 min"), (90, "90 s")],
)
def test_a_time_is_rounded_by_little(seconds, text):
    assert wording.relative(seconds, 0) == f"in {text}"
    assert wording.relative(0, seconds) == f"{text} ago"


@pytest.mark.drill
def test_an_operator_follows_schedules_workers_and_slow_jobs(served, work, page, monkeypatch):
    app, gate = served.app, threading.Event()

    @app.job("report", retry=Retry(attempts=2, backoff=0))
    def report(region: str) -> None:
        if region == "us" or current_job().attempt == 1:
            raise ValueError(f"no data for {region}")

    @app.job("slow")
    def slow() -> None:
        gate.wait(PATIENCE)

    app.schedule("eu", "0 3 1 1 *", report.call("eu"), timezone="Europe/Paris")
    app.schedule("us", "0 3 1 1 *", report.call("us"), timezone="America/New_York")
    work(app)
    eventually(lambda: len(list(app.admin.schedules())) == 2)
    runs = [app.admin.trigger_schedule(each) for each in ("eu", "us", "us")]
    held, rows = slow.enqueue(), page.locator("tbody tr")
    eventually(lambda: all(run.status().ended_at for run in runs) and held.status().worker_id)
    worker_id = held.status().worker_id

    page.goto(f"{served.url}/schedules")
    expect(page.locator("#schedule-eu")).to_contain_text(re.compile("01-01 03:00:00 CET"))
    expect(page.locator("#schedule-eu .runs a")).to_contain_text(["Succeeded"])
    expect(page.locator("#schedule-us .runs a")).to_contain_text(["Dead-lettered", "✗"])
    page.get_by_role("link", name="eu", exact=True).click()
    expect(rows).to_contain_text(['{"region":"eu"}'])
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="report").click()
    attempts = page.locator(".timeline li", has_text="started")
    said = re.compile(rf"Waited \d.*, ran \d.*\s+on {re.escape(worker_id)}")
    expect(attempts).to_contain_text([said, said])

    page.goto(f"{served.url}/workers")
    page.get_by_role("link", name=re.compile("^1 of")).click()
    expect(rows).to_contain_text(["slow"])
    page.get_by_label("Ran at least").fill("1h ")
    page.get_by_role("link", name="All", exact=True).click()
    expect(page.get_by_text("No job matches")).to_be_visible()
    expect(page.get_by_label("Worker", exact=True)).to_have_value(worker_id)
    page.get_by_label("Ran at least").fill("1ms")
    page.get_by_label("Name").fill("slow")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    assert [job.id for job in app.admin.jobs(schedule_id="eu", worker_id=worker_id)] == [runs[0].id]
    assert app.admin.delete(schedule_id="us", max_duration=timedelta(hours=1)).changed == 2
    gate.set()

    monkeypatch.setattr(search, "_BUDGET_IN_ONE_TABLE", 2)
    app.enqueue_many(app.call("newer") for _ in range(10))
    for short_id, text in ((runs[0].id[-8:], '{"region":"eu"}'), ("0" * 8, "No job matches")):
        page.get_by_label("Job id").fill(short_id)
        page.keyboard.press("Enter")
        expect(page.get_by_text(text)).to_be_visible()
