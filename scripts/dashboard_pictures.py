"""Fills a broker with believable data, and takes the manual's picture of the dashboard.

Given a folder, it also writes every page there, at desktop and phone width, in light and dark.
It needs Playwright, and chromium-headless-shell or chromium on the PATH.
"""

import asyncio
import logging
import math
import random
import shutil
import sys
from itertools import product
from pathlib import Path

from playwright.async_api import ViewportSize, async_playwright

from wakeline import App, Retry, State, Transition, current_job
from wakeline.worker import Worker
from wakeline_broker.contract import Activity, Trends
from wakeline_broker.core import trends
from wakeline_broker.server import Settings, running
from wakeline_broker.shell.runtime import Runtime

PICTURE = Path(__file__).parent.parent / "docs/guides/dashboard.png"
SCREENS = {
    "desktop": ViewportSize(width=1280, height=800),
    "phone": ViewportSize(width=375, height=667),
}
REGIONS = ("us-east", "us-west", "eu-central", "ap-south")
ONCE = Retry(attempts=1)


async def fill(app: App) -> dict[str, str]:
    """Declares and enqueues the jobs. Gives the pages that the navigation does not, by name."""

    @app.job("send_receipt", queue="mail", retry=ONCE)
    async def send_receipt(order: int, to: str) -> None:
        if order % 25 == 0:
            raise ConnectionError(f"the mail server refused {to}")

    @app.job("charge_card", queue="billing", retry=Retry(attempts=2, backoff=0.1))
    async def charge_card(order: int, cents: int) -> None:
        if order % 30 == 0:
            raise TimeoutError("the payment gateway did not answer within 30 s")

    @app.job("transcode", queue="media")
    async def transcode(video: str) -> None:
        current_job().progress(0.6, "encoding 1080p")
        await asyncio.sleep(3600)

    @app.job("import_orders", queue="reports", retry=ONCE)
    async def import_orders(region: str) -> None:
        if region == "eu-central":
            raise ValueError("row 1,204 has no currency")

    @app.job("build_report", queue="reports")
    async def build_report() -> None: ...

    @app.observer("alert-on-failures", states=[State.DEAD_LETTERED])
    async def alert(transition: Transition) -> None: ...

    app.schedule("nightly-report", "30 2 * * *", build_report.call(), timezone="Europe/Berlin")
    app.schedule("hourly-import", "@hourly", import_orders.call("us-east"))
    await app.admin.alimit_queue("media", concurrency=3)
    await app.aenqueue_many(transcode.call(f"upload-{n}.mov") for n in range(14))
    failed = await charge_card.aenqueue(4800, 1999)
    for order in range(4801, 4900):
        customer = f"customer-{order % 17}"
        await charge_card.using(key=customer).aenqueue(order, order % 90 * 100 + 99)
        await send_receipt.using(tags=[customer]).aenqueue(order, f"{customer}@example.com")
    for name, regions in (("weekly-summary", REGIONS[:2]), ("monthly-close", REGIONS)):
        flow = app.workflow(name)
        first = flow.add(build_report.call(), label="open-the-books")
        imports = [
            first.then(import_orders.call(region), label=f"import-orders-from-{region}-warehouse")
            for region in regions
        ]
        flow.add(build_report.call(), after=imports, label="reconcile").then(
            send_receipt.call(1, "finance@example.com"), label="mail-the-report"
        )
        run = await flow.aenqueue()
    return {
        "job": f"/jobs/{failed.id}",
        "dead-letters": "/jobs?state=dead_lettered",
        "workflow": f"/workflows/{run.id}",
        "queue": "/queues/settings?queue=media",
        "dead-deliveries": "/observers/dead-deliveries?observer=alert-on-failures",
        "not-found": "/absent",
    }


async def invent_an_hour(runtime: Runtime) -> None:
    """A swell of mail, with a few bad minutes."""
    rng, now, counted = random.Random(1), int(runtime.now()), []
    for ago in range(trends.FINEST, trends.HOUR, trends.FINEST):
        trouble = math.exp(-(((ago - 1300) / 200) ** 2))
        good = int((60 + 25 * math.sin(ago / 500)) * rng.uniform(0.7, 1.3) * (1 - trouble / 2))
        bad = int(rng.uniform(0, 1.2) + 20 * trouble)
        jobs, wait, run = good + bad, 0.1 + 4 * trouble, rng.uniform(0.3, 0.5) + trouble
        activity = Activity(good, bad, jobs, jobs * wait, 2 * wait, jobs, jobs * run, 2 * run)
        start = (now - ago) // trends.FINEST * trends.FINEST
        counted.append(((start, "mail", "send_receipt"), activity))
    assert isinstance(runtime.store, Trends)
    await runtime.store.add_activity("pictures", 1, trends.buckets(counted), now)


async def take_pictures(url: str, details: dict[str, str], folder: Path | None) -> None:
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport=SCREENS["desktop"])
        await page.goto(url)
        await page.get_by_text("● Live").wait_for()
        await page.screenshot(path=PICTURE, full_page=True)
        if folder is None:
            return
        links = await page.locator("aside nav a").evaluate_all("all => all.map(a => a.pathname)")
        paths = {path.strip("/") or "overview": path for path in links} | details
        for (name, path), (screen, size) in product(paths.items(), SCREENS.items()):
            await page.set_viewport_size(size)
            await page.goto(url + path)
            for theme in ("dark", "light"):
                await page.emulate_media(color_scheme=theme)
                await page.screenshot(path=folder / f"{name}-{screen}-{theme}.png", full_page=True)
        await page.get_by_role("button", name="Menu").click()
        for theme in ("dark", "light"):
            await page.emulate_media(color_scheme=theme)
            await page.screenshot(path=folder / f"menu-phone-{theme}.png")


async def main(folder: Path | None) -> None:
    settings = Settings(
        store="memory://", auto_migrate=True, listen="127.0.0.1:0", dashboard="127.0.0.1:0"
    )
    async with running(settings) as server:
        app = App(server.address)
        details = await fill(app)
        await invent_an_hour(server.broker.runtime)
        worker = Worker(app)
        working = asyncio.create_task(worker.run())
        try:
            await app.workflow_handle(details["workflow"].rpartition("/")[2]).await_end(60)
            await app.admin.atrigger_schedule("nightly-report")
            await asyncio.sleep(3)  # For the retries, and for the counts to reach the store.
            await take_pictures(server.dashboard_url, details, folder)
        finally:
            worker.stop(now=True)
            await working


if __name__ == "__main__":
    logging.disable(logging.ERROR)  # The failures are on purpose.
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else None))
