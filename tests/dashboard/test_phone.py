import pytest
from playwright.sync_api import expect

from harness import eventually
from wakeline import Retry

LONG = "billing.reconciliation.nightly_" + "x" * 70
WIDTH, HEIGHT = 375, 667

# Whatever scrolls sideways, and each control that lies beyond an edge. A graph may scroll.
BEYOND_THE_SCREEN = """() => [...document.querySelectorAll("html, #page *")].filter((each) => {
  if (each.closest(".graph, .skip, svg") || !each.checkVisibility()) return false;
  const { left, right } = each.getBoundingClientRect();
  if (each.matches("a, button, input, select")) return left < 0 || right > innerWidth;
  const scrolls = each.matches("html") || getComputedStyle(each).overflowX === "auto";
  return scrolls && each.scrollWidth > each.clientWidth;
}).map((each) => each.outerHTML.slice(0, 120))"""


@pytest.mark.drill
def test_every_page_fits_a_phone_however_long_the_names_are(served, work, page):
    app = served.app

    @app.job(LONG, queue=LONG, retry=Retry(attempts=1))
    def fail(text: str) -> None:
        raise ValueError(text)

    @app.observer(LONG)
    def observe(transition) -> None: ...

    app.schedule(LONG, "@yearly", fail.call(LONG))
    flow = app.workflow(LONG)
    step = flow.add(fail.using(key=LONG, tags=[LONG]).call(LONG), label=LONG)
    step.then(fail.call(LONG))
    run = flow.enqueue()
    work(app)
    eventually(lambda: list(app.admin.errors()) and list(app.admin.observers()))
    app.admin.pause_queue(LONG)

    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
    page.goto(served.url)
    assert page.locator("aside").bounding_box()["height"] < HEIGHT / 10
    sections = [link.get_attribute("href") for link in page.locator("aside nav a").all()]
    details = [
        f"/jobs/{step.id}",
        "/jobs?state=dead_lettered",
        f"/workflows/{run.id}",
        f"/queues/settings?queue={LONG}",
        f"/observers/dead-deliveries?observer={LONG}",
        f"/absent/{LONG}",
    ]
    for path in sections + details:
        page.goto(served.url + path)
        assert page.evaluate(BEYOND_THE_SCREEN) == [], path

    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Queues").click()
    app.enqueue("late", queue="late")
    expect(page.locator("#queue-late [data-label=Scheduled]")).to_have_text("1")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
