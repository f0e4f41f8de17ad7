"""Who did this?"""

import re
import types

import pytest
from playwright.sync_api import expect

from wakeline_broker.access import Permission


@pytest.mark.drill
def test_a_job_leads_to_who_changed_it_and_the_log_leads_back(guard, page, visit):
    served = guard(ada=(Permission, None))
    job, _ = (served.app.enqueue("job", queue="mail") for _ in range(2))
    served.app.admin.cancel(queue="mail")
    ada = visit(served.url, "ada")
    ada.submit("/jobs/requeue", id=job.id)
    ada.submit("/queues/pause", queue="mail")

    page.set_extra_http_headers({"authorization": "Bearer root"})
    page.goto(f"{served.url}/jobs/{job.id}")
    page.locator("#page").get_by_role("link", name="Who changed this job").click()
    expect(actions := page.locator("tbody .badge")).to_have_text(["jobs.requeue", "jobs.cancel"])
    page.get_by_label("Who").fill(" ada ")
    page.get_by_role("button", name="Search").click()
    expect(actions).to_have_text(["jobs.requeue"])
    page.get_by_role("link", name=job.id).click()
    expect(page).to_have_url(f"{served.url}/jobs/{job.id}")
    page.goto(f"{served.url}/audit")
    page.get_by_role("link", name="mail", exact=True).click()
    expect(page).to_have_url(f"{served.url}/queues/settings?queue=mail")


@pytest.mark.parametrize("indexed", [True, False])
def test_the_log_is_filtered_and_paged_with_or_without_an_index(guard, visit, monkeypatch, indexed):
    if not indexed:
        monkeypatch.setattr("wakeline_broker.operations.audit_log.AuditSearch", types.NoneType)
    served = guard(ada=(Permission, None), scoped=(Permission, ["mail"]))
    ada, job = visit(served.url, "ada"), served.app.enqueue("job")
    ada.submit("/jobs/cancel", id=job.id)
    for _ in range(26):
        served.app.admin.pause_queue("mail")
        served.app.admin.resume_queue("mail")
    ada.submit("/queues/pause", queue="other")

    def count(**query):
        answer = ada.get("/audit", params=query)
        assert answer.status_code == 200
        later = re.search(r'href="/audit\?([^"]*)" rel="next"', answer.text)
        rest = count(**dict(x.split("=") for x in later[1].split("&amp;"))) if later else 0
        return answer.text.count('id="audit-') + rest

    assert [count(), count(actor="ada"), count(actor="root"), count(actor="ad")] == [54, 2, 52, 0]
    assert [count(action="queue.pause"), count(action="queue.pause", actor="ada")] == [27, 1]
    assert [count(target="mail"), count(target=job.id), count(target="mai")] == [52, 1, 0]
    assert [count(since="2001-01-01"), count(until="2001-01-01T10:00")] == [54, 0]
    for field in ("actor", "action", "target", "since", "until"):
        for odd in ("\0", "9" * 300):
            assert ada.get("/audit", params={field: odd}).status_code == 400
    scoped = visit(served.url, "scoped")
    assert scoped.get("/audit?target=mail").status_code == 403
    mail = served.app.enqueue("job", queue="mail")
    assert "Who changed" not in scoped.get(f"/jobs/{mail.id}").text
