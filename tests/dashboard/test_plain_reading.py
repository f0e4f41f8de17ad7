"""Mistakes, long names and limited tokens leave a page that still reads right."""

import html

import pytest
from playwright.sync_api import expect

from harness import eventually
from wakeline import Retry, Transition
from wakeline_broker.access import Permission

MISTAKES = [
    ("/jobs", {"since": "soon"}, "Enqueued since (UTC)"),
    ("/jobs", {"since": "1h", "until": "2h"}, "Enqueued before (UTC)"),
    ("/jobs", {"min_duration": "fast"}, "Ran at least"),
    ("/jobs", {"min_duration": "5m", "max_duration": "1s"}, "Ran at most"),
    ("/jobs", {"key": "k" * 2000}, "Key"),
    ("/audit", {"until": "14:00"}, "Before (UTC)"),
]


def test_an_address_with_a_mistake_keeps_its_form_and_offers_no_action(site, visit):
    site.fail()
    visitor = visit(site.url)
    for path, query, _ in [*MISTAKES, ("/jobs", {"job": "nonsense"}, "")]:
        answer = visitor.get(path, params=query | {"state": "dead_lettered"})
        assert answer.status_code == 400
        assert 'id="problem"' in answer.text
        for name, value in query.items():
            assert f'name="{name}" value="{value}"' in answer.text
        assert "all matching" not in answer.text
        assert 'class="empty"' not in answer.text
    assert visitor.get("/jobs?within=nan&state=absent").status_code == 400


def test_an_empty_page_says_that_a_limited_token_sees_only_its_queues(guard, visit):
    served = guard(mail=([Permission.VIEW], ["mail", "post"]))
    served.app.enqueue("charge", queue="billing")
    limited, root = visit(served.url, "mail"), visit(served.url, "root")
    for path in ("/", "/jobs", "/queues", "/workers", "/schedules", "/observers", "/workflows"):
        assert "You see only these queues: mail, post." in html.unescape(limited.get(path).text)
        assert "You see only" not in root.get(path).text


@pytest.mark.drill
def test_a_mistake_is_named_by_its_label_whether_typed_or_in_the_address(served, page):
    def expect_complaint(label):
        expect(page.get_by_role("alert")).to_contain_text(f"“{label}” ")
        expect(page.get_by_role("alert")).not_to_contain_text("_")
        expect(page.get_by_label(label, exact=True)).to_be_focused()

    for path, query, label in MISTAKES:
        page.goto(f"{served.url}{path}?{'&'.join(map('='.join, query.items()))}")
        expect_complaint(label)
    page.goto(f"{served.url}/jobs")
    page.locator("summary").click()
    page.get_by_label("Ran at least").fill("fast")
    page.locator("summary").click()
    page.get_by_role("button", name="Search").click()
    expect_complaint("Ran at least")
    page.goto(f"{served.url}/queues/settings?queue=mail")
    page.get_by_label("Running at once").fill("9" * 14)
    page.keyboard.press("Enter")
    expect_complaint("Running at once")


@pytest.mark.drill
def test_long_names_push_no_column_out_of_a_desktop_window(served, work, page):
    app, long = served.app, "x" * 120

    @app.job(long, queue=long, retry=Retry(attempts=1))
    def fail() -> None:
        raise ValueError("w" * 500)

    @app.observer(long, name=long, queue=long, retry=Retry(attempts=1))
    def observe(transition: Transition) -> None:
        raise ValueError("w" * 500)

    app.schedule(long, "0 3 1 1 *", fail.call(), timezone="America/Argentina/Buenos_Aires")
    work(app)
    eventually(lambda: list(app.admin.schedules()) and list(app.admin.observers()))
    run = app.admin.trigger_schedule(long)
    eventually(lambda: run.status().ended_at)
    eventually(lambda: next(iter(app.admin.observers())).dead_deliveries)
    hidden = {}
    for path in (
        *("/", "/queues", "/jobs", "/failures", "/workers", "/schedules", "/audit"),
        *("/observers", f"/observers/dead-deliveries?observer={long}"),
    ):
        page.goto(served.url + path)
        hidden[path] = page.locator(".table").evaluate("it => it.scrollWidth - it.clientWidth")
    assert hidden == dict.fromkeys(hidden, 0)
    dead = next(iter(app.admin.dead_deliveries(long)))
    # A position is written as the commands take it.
    expect(page.locator("tbody")).to_contain_text(str(dead.transition.position))
