"""The question before an action on all matching jobs, as a browser without scripts gets it."""

import html
import re

import pytest

from wakeline import Retry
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
