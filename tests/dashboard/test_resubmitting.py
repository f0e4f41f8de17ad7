"""A form that a browser submits again, after a double click or a lost answer."""

import re

from wakeline import State


def submission_id(visitor, path):
    return re.search(r'name="submission" value="([^"]+)"', visitor.get(path).text)[1]


def test_a_form_that_is_submitted_again_acts_once_and_says_the_same(served, visit):
    visitor, job = visit(served.url), served.app.enqueue("job")
    job.cancel()
    first = submission_id(visitor, f"/jobs/{job.id}")
    for _ in range(2):
        response = visitor.submit("/jobs/requeue", id=job.id, submission=first)
        assert "Requeued 1 job." in visitor.get(response.headers["location"]).text
        job.cancel()
    assert job.status().timeline[-2].reason == "requeued"
    assert [each.action for each in served.app.admin.audit()].count("jobs.requeue") == 1

    second = submission_id(visitor, f"/jobs/{job.id}")
    visitor.submit("/jobs/requeue", id=job.id, submission=second)
    assert job.status().state is State.SCHEDULED
    visitor.submit("/jobs/cancel", id=job.id, submission=second)
    for _ in range(2):
        response = visitor.submit("/jobs/delete", id=job.id, submission=second)
        assert "Deleted 1 job." in visitor.get(response.headers["location"]).text
