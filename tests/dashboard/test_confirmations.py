"""The question before an action on all matching jobs, as a browser without scripts gets it."""

import html
import re

import pytest

from harness import eventually
from wakeline import Retry, State
from wakeline.v1.worker_pb2 import OUTCOME_KIND_FAILED
from wakeline_broker.operations import confirmations


@pytest.fixture
def ask(site, visit):
    """Gives the question's first line, and a function that agrees and gives the notice."""
    visitor = visit(site.url)
    visitor.get("/")

    def ask(verb, **filter):
        form = {"csrf": visitor.cookies["wakeline_csrf"], "all": "yes", **filter}
        page = visitor.post(f"/jobs/{verb}", data=form).text.partition("<main")[2]

        def agree():
            fields = re.findall('name="(.*?)" value="(.*?)"', page)
            visitor.post(f"/jobs/{verb}", data={name: html.unescape(v) for name, v in fields})
            return re.search('role="status">(.*?)<', visitor.get("/jobs").text)[1]

        return re.search("<p>(.*?)</p>", page)[1], agree

    return ask


def test_a_confirmation_covers_the_jobs_that_matched_when_it_was_asked(store_url, site, ask):
    app, worker = site.app, site.worker
    [revived] = site.fail()
    backing_off, running, tried = (
        app.enqueue("send", retry=Retry(backoff=600), priority=-n).id for n in range(3)
    )
    first, second = sorted(worker.claim(2), key=lambda lease: lease.job_id != backing_off)
    worker.finish(first, OUTCOME_KIND_FAILED)
    waiting = app.enqueue("send", delay=600).id

    question, agree = ask("cancel", state="scheduled")
    assert question == "Cancel 3 jobs?"
    worker.finish(*worker.claim(), OUTCOME_KIND_FAILED)
    worker.finish(second, OUTCOME_KIND_FAILED)
    app.admin.requeue([revived])
    new = app.enqueue("send", delay=600).id
    assert agree() == "Cancelled 3 jobs."
    assert site.ids("cancelled") == {backing_off, tried, waiting}
    assert site.ids("scheduled") == {revived, running, new}

    worker.claim()
    question, agree = ask("cancel", state="leased")
    assert question == "Cancel 1 job?"
    app.admin.requeue([waiting])
    worker.claim()
    assert agree().startswith("Asked 1 running job to stop.")
    assert app.handle(revived).status().timeline[-1].reason == "cancel_requested"


def test_a_confirmation_spares_a_job_that_met_the_error_only_later(site, ask):
    again, _ = (site.app.enqueue("send", retry=Retry(backoff=0.001)).id for _ in range(2))

    def fail_both(message_of):
        leases = []
        eventually(lambda: leases.extend(site.worker.claim(2)) or len(leases) == 2)
        for lease in leases:
            failure = {"type": "Error", "message": message_of(lease.job_id)}
            site.worker.finish(lease, OUTCOME_KIND_FAILED, failure=failure)

    fail_both(lambda job_id: "HTTP 503" if job_id == again else "HTTP 410")
    question, agree = ask("cancel", state="scheduled", error="http 503")
    assert question == "Cancel 1 job?"
    fail_both(lambda job_id: "HTTP 503")
    assert agree() == "Cancelled 1 job."
    assert site.ids("cancelled") == {again}


def test_a_confirmation_spares_a_job_that_reached_the_worker_only_later(site, ask, connect):
    other = connect(site.address).worker("send")
    site.app.enqueue("send", retry=Retry(backoff=0.001))
    [elsewhere] = other.claim()
    counted = site.app.enqueue("send")
    site.worker.claim()
    question, agree = ask("cancel", state="leased", worker_id=counted.status().worker_id)
    assert question == "Cancel 1 job?"
    other.finish(elsewhere, OUTCOME_KIND_FAILED)
    eventually(site.worker.claim)
    assert agree().startswith("Asked 1 running job to stop.")
    assert counted.status().timeline[-1].reason == "cancel_requested"


def test_an_observers_buttons_cover_only_what_their_page_showed(store_url, site, visit, work):
    app, visitor = site.app, visit(site.url)

    @app.observer("billing", states=[State.SCHEDULED], retry=Retry(attempts=1))
    def bill(transition) -> None:
        raise ConnectionError

    def button(path, action):
        """Gives a function that presses it, as the page stands now, and gives the notice."""
        form = re.search(f'action="{action}">(.*?)</form>', visitor.get(path).text, re.DOTALL)[1]
        fields = {k: html.unescape(v) for k, v in re.findall('name="(.*?)" value="(.*?)"', form)}
        return lambda: visitor.post(action, data=fields, follow_redirects=True).text

    def observer():
        return next(iter(app.admin.observers()), None)

    worker = work(app)
    eventually(observer)
    app.enqueue("job")
    eventually(lambda: observer().dead_deliveries == 1)
    replay = button("/observers/dead-deliveries?observer=billing", "/observers/replay")
    app.enqueue("job")
    eventually(lambda: observer().dead_deliveries == 2)
    worker.stop(now=True)
    eventually(lambda: not observer().consumer_id)
    assert "Replaying 1 dead delivery." in replay()
    assert [each.replaying for each in app.admin.dead_deliveries("billing")] == [True, False]

    app.enqueue("job")
    skip, stale = (button("/observers", "/observers/reset") for _ in range(2))
    app.enqueue("job")
    skip()
    assert observer().lag == 1
    app.admin.reset_observer("billing", "now")
    stale()
    assert observer().lag == 0


def test_a_count_that_runs_out_of_time_covers_only_what_it_counted(site, ask, monkeypatch):
    monkeypatch.setattr(confirmations, "_PATIENCE", 0)
    monkeypatch.setattr(confirmations, "_BATCH", 2)
    ids = site.fail(5, "HTTP 503")
    assert ask("delete", state="dead_lettered", name="send")[0] == "Delete 5 jobs?"
    assert ask("delete", error_group="Error: HTTP 503", name="send")[0] == "Delete 5 jobs?"
    assert ask("delete", state="dead_lettered", name="other")[0] == "No job matches any more."

    question, agree = ask("delete", state="dead_lettered", error="503")
    assert question == "Delete the oldest 2 jobs? More may match."
    assert agree() == "Deleted 2 jobs."
    assert site.ids() == set(ids[2:])
