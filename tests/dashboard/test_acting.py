"""In a browser, an action touches what the operator saw and chose, and says what it did."""

import pytest
from playwright.sync_api import expect

from harness import eventually
from wakeline import State
from wakeline_broker.contract import JobFilter
from wakeline_broker.dashboard import Action, Extension, Page, Permission, listener

pytestmark = pytest.mark.drill


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def questions(page, meanwhile=lambda: None, agree=True):
    asked = []

    def answer(question):
        asked.append(question.message)
        meanwhile()
        question.accept() if agree else question.dismiss()

    page.answer = answer
    return asked


def test_after_back_a_tick_is_on_its_job_and_enter_on_it_presses_no_button(site, page):
    *others, chosen, newest = site.fail(6)
    page.goto(f"{site.url}/jobs?state=dead_lettered")
    page.get_by_label(f"Select {chosen}").check()
    page.locator(f"#job-{chosen} a").click()
    page.wait_for_url(f"**/jobs/{chosen}")
    others += [newest, *site.fail(3)]
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(9)
    expect(page.locator("tbody :checked")).to_have_attribute("value", chosen)

    page.get_by_label(f"Select {chosen}").press("Enter")
    page.wait_for_url(f"**/jobs/{chosen}")
    page.go_back()
    asked = questions(page)
    press(page, "Delete selected")
    expect(page.get_by_role("status")).to_have_text("Deleted 1 job.")
    assert asked == ["Delete 1 selected job for good?"]
    assert site.ids("dead_lettered") == set(others)


def test_all_matching_is_what_was_searched_counted_and_confirmed(site, page):
    kept = site.fail(4)
    again, *doomed = site.fail(3, queue="mail")
    old = site.app.enqueue("send", queue="mail").id
    page.goto(f"{site.url}/jobs?state=dead_lettered")
    queue, asked = page.get_by_label("Queue", exact=True), questions(page, agree=False)
    queue.fill("mail")
    press(page, "Delete all matching")
    expect(page.get_by_role("alert")).to_contain_text("Press Search first")

    queue.press("Enter")
    page.wait_for_url("**queue=mail*")
    page.go_back()
    expect(queue).to_have_value("")
    press(page, "Delete all matching")
    eventually(lambda: page.evaluate("!acting") and asked)
    assert asked[0].startswith("Delete 7 jobs?\n\nState: dead-lettered\n\n")

    def more_fail():
        site.app.admin.requeue([again])
        site.fail_next(2)
        kept.extend([again, old, *site.fail(queue="mail")])

    page.go_forward()
    asked = questions(page, more_fail)
    press(page, "Delete all matching")
    expect(page.get_by_role("status")).to_have_text(f"Deleted {len(doomed)} jobs.")
    assert asked[0].startswith("Delete 3 jobs?\n\nState: dead-lettered\nQueue: mail\n\n")
    assert site.ids() == set(kept)


def test_failures_stay_under_the_pointer_and_a_requeue_names_its_error(site, page):
    queue = "odd\u2028\u202equeue"
    chosen = site.fail(2, "\nHTTP 503\u2028for\x7fada@example.com", queue)
    site.fail(1, "HTTP 410", queue)
    page.goto(f"{site.url}/failures?queue={queue}")
    rows, asked = page.locator("tbody tr"), questions(page)
    rows.first.get_by_role("button").hover()
    site.fail(3, "HTTP 410", queue)
    expect(page.locator("#live")).to_contain_text("Held under the pointer")
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("status")).to_have_text("Requeued 2 jobs.")
    assert asked[0].startswith("Requeue 2 jobs?")
    assert "Error: HTTP 503 for #" in asked[0]
    assert site.ids("scheduled") == set(chosen)

    site.app.admin.cancel(chosen)
    rows.first.hover()
    site.fail(5, "HTTP 500", queue)
    page.mouse.move(0, 0)
    expect(rows.first).to_contain_text("HTTP 500")


def test_a_double_click_acts_once_however_soon_the_answer_comes(served, work, page):
    app = served.app

    @app.job("report")
    def report() -> None: ...

    app.schedule("yearly", "@yearly", report.call())
    work(app)
    eventually(lambda: list(app.admin.schedules()))
    page.goto(f"{served.url}/schedules?start=0")
    status = page.get_by_role("status")
    for name, said in [("Run now", "Enqueued"), ("Pause", "Paused"), ("Resume", "Resumed")] * 2:
        press(page, name)
        expect(status).to_contain_text(said)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    page.get_by_role("button", name="Pause", exact=True).dblclick()
    expect(status).to_contain_text("Paused")
    done = [each.action.removeprefix("schedule.") for each in app.admin.audit()]
    assert done[::-1] == ["trigger", "pause", "resume"] * 2 + ["pause"]
    assert page.url.endswith("/schedules?start=0")


def test_a_running_job_is_said_to_be_asked_to_stop(site, page):
    job = site.app.enqueue("send")
    [lease] = site.worker.claim()
    page.goto(f"{site.url}/jobs/{job.id}")
    press(page, "Cancel")
    said = "Asked 1 running job to stop. It may still finish."
    expect(page.get_by_role("status")).to_have_text(said)
    site.worker.finish(lease)
    steps = ["Enqueued", "Attempt 1 started", "Asked to stop", "Succeeded"]
    expect(page.locator(".timeline b")).to_have_text(steps)


def test_a_mistake_is_shown_beside_its_form_with_what_was_typed(site, page):
    site.fail()
    page.goto(f"{site.url}/queues/settings?queue=default")
    page.get_by_label("Running at once").fill("7")
    page.get_by_label("Burst").fill("20")
    press(page, "Save override")
    problem = page.locator("#limits").get_by_role("alert")
    expect(problem).to_contain_text("go with a rate")
    site.fail()
    expect(page.locator("#queues a[href*=failures]")).to_have_text("2")
    expect(problem).to_be_visible()
    expect(page.get_by_label("Burst")).to_be_focused()
    page.get_by_label("Rate: jobs started").fill("5")
    press(page, "Save override")
    expect(page.locator("#queues")).to_contain_text("7 at once, 5 every 1 s")
    expect(problem).to_have_count(0)
    expect(page.get_by_label("Burst")).to_have_value("20")

    page.goto(f"{site.url}/jobs?min_duration=1s")
    for send in (page.get_by_role("link", name="Cancelled"), page.locator("#search .primary")):
        page.get_by_label("Ran at most").fill(typed := f"soon {send.inner_text()[:6]}")
        send.click()
        expect(page.get_by_role("alert")).to_contain_text(typed)
        expect(page.get_by_label("Ran at most")).to_have_value(typed)


def test_the_operator_keeps_their_place(site, page):
    site.app.admin.pause_queue("empty")
    page.goto(f"{site.url}/queues/settings?queue=empty")
    press(page, "Resume")
    expect(page.get_by_role("status")).to_have_text("Resumed the queue empty.")
    expect(page.get_by_role("heading", name="Queue empty")).to_be_visible()

    first, second, *_ = site.fail(25)
    page.goto(found := f"{site.url}/jobs?state=dead_lettered&name=send")
    page.locator(f"#job-{first} a").click()
    press(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("Deleted 1 job.")
    assert page.url == found
    expect(page.locator(f"#job-{second}")).to_be_in_viewport()
    expect(page.get_by_role("status")).to_be_in_viewport()


def test_a_form_whose_answer_was_lost_says_so_and_acts_once_when_sent_again(site, page):
    [job_id] = site.fail()
    page.goto(f"{site.url}/jobs?state=dead_lettered")
    page.route("**/jobs/requeue", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label(f"Select {job_id}").check()
    press(page, "Requeue selected")
    expect(page.get_by_role("alert")).to_contain_text("may or may not")
    site.fail_next()
    press(page, "Requeue selected")
    expect(page.get_by_role("status")).to_have_text("Requeued 1 job.")
    assert site.ids(State.DEAD_LETTERED) == {job_id}


PICKING = """{% extends "layout.html" %}{% block content %}
{{ ui.button("Purge", "/pick/purge", confirm="Purge?") }}
<form method="post" action="{{ url('/pick') }}">{{ csrf }}<ul>
{% for job in jobs %}<li><input type="checkbox" name="job" value="{{ job.id }}"></li>{% endfor %}
</ul><button>Drop</button></form>{% endblock %}"""


@pytest.fixture
def picking(tmp_path, monkeypatch):
    """An extension that takes no care: its rows have no ids, and its ticks a name of their own."""

    async def load(visit):
        return {"jobs": (await visit.reads.jobs(JobFilter())).jobs}

    async def drop(submission):
        await submission.operations.delete(submission.form.getlist("job"))
        return "/pick"

    async def purge(submission):
        await submission.operations.cancel(JobFilter(name="send"))
        submission.notify(str((await submission.operations.delete(JobFilter(name="send"))).changed))
        return "/pick"

    (tmp_path / "pick.html").write_text(PICKING)
    extension = Extension(
        pages=[Page("/pick", "pick.html", load, live=True)],
        actions=[
            Action("/pick", Permission.DELETE, drop),
            Action("/pick/purge", Permission.DELETE, purge),
        ],
        templates=tmp_path,
    )
    monkeypatch.setattr(listener, "installed", lambda: [extension])


def test_an_extensions_page_gets_all_of_this_unasked(picking, site, page):
    chosen, *others = site.fail(2)
    page.goto(f"{site.url}/pick?mine=yes")
    page.get_by_role("button", name="Drop").click()
    expect(page.get_by_role("alert")).to_contain_text("number of ids")

    tick = page.locator(f"[value='{chosen}']")
    tick.check()
    tick.press("Enter")
    page.get_by_role("link", name="Workers").click()
    others += site.fail(2)
    page.go_back()
    others += site.fail()
    eventually(lambda: page.evaluate(f"pending?.includes('{others[-1]}')"))
    expect(page.locator("li :checked")).to_have_attribute("value", chosen)
    press(page, "Drop")
    expect(tick).to_have_count(0)
    assert site.ids() == set(others)
    assert page.url.endswith("/pick?mine=yes")

    site.app.enqueue("send", queue="idle", delay=600)
    later = []
    questions(page, lambda: later.extend(site.fail()))
    press(page, "Purge")
    expect(page.get_by_role("status")).to_have_text(str(len(others) + 1))
    assert site.ids() == set(later)
