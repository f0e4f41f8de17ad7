import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from wakeline_broker.dashboard import (
    Action,
    Dashboard,
    Extension,
    ExtensionError,
    Page,
    Permission,
    Principal,
)
from wakeline_broker.server import BrokerError, Settings, running

EXAMPLE = Path(__file__).parents[2] / "examples" / "dashboard_extension"


async def staff(request):
    name = request.headers.get("user")
    return Principal(name, frozenset(Permission)) if name else None


def browse(dashboard):
    host = Starlette(routes=[Mount("/admin/jobs", dashboard)])
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(host),
        base_url="http://localhost/admin/jobs",
        headers={"user": "ada"},
    )


def test_an_installed_extension_adds_an_entry_a_page_an_action_and_a_banner(
    serve, visit, tmp_path, monkeypatch
):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, *offline, "--target", tmp_path / "site", EXAMPLE], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    served = serve()
    served.app.enqueue("job", queue="<mail>")
    visitor = visit(served.url)

    page = visitor.get("/backlog").text
    assert re.search(r">Queues</a>\s*<a [^>]*>Backlog</a>", page)
    assert "<dt>&lt;mail&gt;</dt>" in page
    assert visitor.post("/backlog/pause").status_code == 403
    assert "Paused:" not in visitor.get("/workers").text
    assert visitor.submit("/backlog/pause").headers["location"] == "/backlog"
    assert "Paused: &lt;mail&gt;" in visitor.get("/workers").text


async def test_mounted_on_a_store_it_keeps_to_its_path_and_obeys_the_host(serve, postgres_url):
    app = serve(postgres_url).app
    job = await app.aenqueue("job")
    async with Dashboard(postgres_url, authorize=staff) as dashboard, browse(dashboard) as client:
        assert (await client.get("/", headers={"user": ""})).status_code == 403
        page = (await client.get(f"/jobs/{job.id}")).text
        links = re.findall(r'(?:href|src|action)="([^#][^"]*)"', page)
        assert {link[:12] for link in links} == {"/admin/jobs/"}
        assert (await client.get("/static/dashboard.js")).status_code == 200
        form = {"csrf": client.cookies["wakeline_csrf"], "id": job.id}
        assert (await client.post("/jobs/cancel", data=form)).headers["location"] == (
            "/admin/jobs/jobs"
        )
    assert [(each.actor, each.action) for each in app.admin.audit()] == [("ada", "jobs.cancel")]


async def test_an_extension_changes_only_what_it_gives_and_its_faults_stay_its_own(tmp_path):
    async def load(visit):
        return {"found": {"base": visit.base}, "absent": None}[visit.path["name"]]

    async def banner(visit):
        raise RuntimeError

    (tmp_path / "thing.html").write_text("at {{ base }}")
    faulty = Extension(
        banner=banner, pages=[Page("/things/{name}", "thing.html", load)], templates=tmp_path
    )
    pages = []
    async with running(Settings("memory://", True, listen="127.0.0.1:0")) as server:
        for extensions in ([], [Extension()], [faulty]):
            dashboard = Dashboard(server.broker, authorize=staff, extensions=extensions)
            async with dashboard, browse(dashboard) as client:
                pages.append((await client.get("/workers")).text)
                things = [await client.get(f"/things/{x}") for x in ("found", "absent", "fault")]
    assert len(set(pages)) == 1
    assert "Workflows" in pages[0]
    assert [thing.status_code for thing in things] == [200, 404, 500]
    assert things[0].text == "at /admin/jobs"


@pytest.mark.parametrize(
    ("extension", "said"),
    [
        (Extension(actions=[Action("/go", None, None)]), "name a Permission"),
        (Extension(pages=[Page("/jobs/{other}", "layout.html", None)]), "is taken"),
        (Extension(pages=[Page("things", "layout.html", None)]), "write one like"),
        (Extension(pages=[Page("/things", "absent.html", None)]), "absent.html"),
    ],
)
async def test_a_faulty_extension_is_refused_at_the_start(extension, said):
    async with running(Settings("memory://", True, listen="127.0.0.1:0")) as server:
        with pytest.raises(ExtensionError, match=said):
            await Dashboard(server.broker, authorize=staff, extensions=[extension]).__aenter__()


async def test_extensions_are_loaded_before_the_store_is_touched(tmp_path, monkeypatch):
    (package := tmp_path / "broken-1.dist-info").mkdir()
    (package / "entry_points.txt").write_text("[wakeline.dashboard]\nbroken = absent:EXTENSION\n")
    monkeypatch.syspath_prepend(tmp_path)
    store = f"sqlite:///{tmp_path}/jobs.db"
    with pytest.raises(BrokerError, match="cannot load the dashboard extension 'broken'"):
        await running(
            Settings(store, True, listen="127.0.0.1:0", dashboard="127.0.0.1:0")
        ).__aenter__()
    assert not list(tmp_path.glob("jobs.db*"))
