import pytest
from playwright.sync_api import expect

from harness import PATIENCE
from wakeline import Retry
from wakeline_broker.access import Permission
from wakeline_broker.dashboard.workflows.labels import tell_apart

LABEL = "import-customer-records-from-{}-into-the-warehouse"


def declare(app, broken):
    @app.job("load", retry=Retry(attempts=1))
    def load(region: str) -> None:
        if region in broken:
            raise ConnectionError(f"{region} refused")

    return load


@pytest.mark.drill
def test_an_operator_finds_the_failed_step_requeues_it_and_the_workflow_goes_on(served, work, page):
    app, broken = served.app, {"south"}
    load = declare(app, broken)
    flow = app.workflow("Nightly import")
    step = flow.add(load.call("first"))
    for region in [*map(str, range(10)), "north", "south", "east"]:
        step = step.then(load.call(region), label=LABEL.format(region))
    run = flow.enqueue()
    for name in ("Nightly export", "Other import"):
        flow = app.workflow(name)
        flow.add(app.call("unserved"))
        flow.enqueue()
    work(app)
    run.wait(PATIENCE)

    page.goto(f"{served.url}/workflows")
    page.get_by_label("Name contains").fill("IMPORT ")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Nightly import").click()

    expect(page.get_by_text("ConnectionError: south refused").first).to_be_in_viewport()
    expect(page.locator(".graph .dead_lettered")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="draw from the start").click()
    labels = page.locator(".graph .label")
    expect(labels).to_have_count(14)
    assert len(set(labels.all_text_contents())) == 14

    broken.clear()
    page.locator("#failed a").click()
    page.get_by_role("button", name="Requeue").click()
    expect(page.get_by_role("status")).to_contain_text("Requeued 1 job")
    page.goto(f"{served.url}/workflows/{run.id}")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")


@pytest.mark.drill
def test_the_last_of_many_steps_is_shown_and_its_error_only_to_those_who_may(guard, work, visit):
    served = guard(viewer=([Permission.VIEW], None))
    app = served.app
    load = declare(app, {"south"})
    flow = app.workflow("wide")
    flow.add_many(app.call("unserved") for _ in range(10_000))
    last = flow.add(load.call("north")).then(load.call("south"))
    after = last.then(load.call("east"))
    run = flow.enqueue()
    work(app)
    with pytest.raises(Exception, match="south refused"):
        last.result(timeout=PATIENCE)

    for token in ("root", "viewer"):
        text = visit(served.url, token).get(f"/workflows/{run.id}").text
        assert f'id="failed-{last.id}"' in text
        assert f'id="step-{last.id}"' in text
        assert f'id="step-{after.id}"' in text
        assert ("south refused" in text) == (token == "root")


def test_a_workflow_stopped_by_an_outside_parent_offers_a_retry(served, visit):
    app = served.app
    parent, runs = app.enqueue("parent"), []
    for _ in range(2):
        flow = app.workflow("flow")
        flow.add(app.call("step"), after=parent)
        runs.append(flow.enqueue())
    runs[0].cancel()
    parent.cancel()
    runs[1].wait(PATIENCE)
    pages = [visit(served.url).get(f"/workflows/{run.id}").text for run in runs]
    assert ["Retry failed steps" in text for text in pages] == [False, True]


def test_labels_are_told_apart_wherever_they_differ():
    base = "x" * 60
    labels = {
        base,
        base + "x",
        *(f"{base[:at]}{mark}{base[at:]}" for at in (0, 15, 30, 45, 60) for mark in "ab"),
    }
    shown = tell_apart(labels)
    assert len(set(shown.values())) == len(labels)
    assert max(map(len, shown.values())) <= 22
    regions = tell_apart([LABEL.format(region) for region in ("eu-central", "ap-south")])
    assert list(regions.values()) == ["import…eu-central-int…", "import…ap-south-into-…"]
