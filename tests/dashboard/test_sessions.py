"""Signing out ends access, and a page says whether it is live."""

import sqlite3
import subprocess
import types
from contextlib import closing

import msgspec
import pytest
from playwright.sync_api import expect

from harness import eventually
from harness.nginx import start_dashboard_nginx
from harness.ports import Port
from wakeline_broker.access import Permission, token_file
from wakeline_broker.contract import StoreFull
from wakeline_stores.sql.store import SqlStore

COOKIE = "wakeline_session"


def sign_in(page, token="root"):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Signed in as {token}")).to_be_attached()


def asks_to_sign_in(page):
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def session_of(visit, url, token="root"):
    """Signs in, and gives a function that says what a copy of the cookie is answered."""
    visitor = visit(url)
    assert visitor.submit("/sign-in", token=token).status_code == 303
    copy = {"cookie": f"{COOKIE}={visitor.cookies[COOKIE]}"}
    return visitor, lambda: visit(url).get("/workers", headers=copy).status_code


@pytest.fixture
def windows(page):
    """Two windows that share their cookies."""
    with page.context.browser.new_context(ignore_https_errors=True) as context:
        yield context.new_page(), context.new_page()


@pytest.fixture
def start_dashboard(start_broker, cleanup):
    def start(store, *arguments):
        port = Port()
        cleanup.callback(port.release)
        broker = start_broker(store, "--dashboard", port.address, *arguments, lease=30)
        return types.SimpleNamespace(broker=broker, address=port.address)

    return start


@pytest.mark.drill
def test_signing_out_ends_every_window_and_each_returns_to_its_place(guard, windows):
    served, (first, second) = guard(), windows
    first.goto(f"{served.url}/sign-in")
    sign_in(first)
    expect(first.get_by_role("heading", level=1)).to_have_text("Overview")
    second.goto(place := f"{served.url}/jobs?queue=mail")
    expect(second.locator("#live")).to_contain_text("Live")
    first.get_by_role("button", name="Sign out").click()
    asks_to_sign_in(first)
    asks_to_sign_in(second)
    sign_in(second)
    expect(second).to_have_url(place)


@pytest.mark.drill
def test_a_page_whose_session_ended_while_it_was_paused_goes_to_sign_in_and_back(guard, page):
    served = guard()
    job = served.app.enqueue("job")
    page.goto(place := f"{served.url}/jobs/{job.id}")
    for wake in (page.locator("#live"), page.get_by_role("button", name="Cancel", exact=True)):
        sign_in(page)
        expect(page).to_have_url(place)
        page.locator("#live").click()
        expect(page.locator("#live")).to_contain_text("Paused")
        page.context.clear_cookies(name=COOKIE)
        wake.click()
        asks_to_sign_in(page)
    sign_in(page)
    expect(page).to_have_url(place)
    assert job.status().state == "scheduled"


@pytest.mark.drill
def test_a_session_begins_and_ends_on_two_brokers_behind_a_proxy_with_tls(
    postgres_url, start_dashboard, processes, vacant_address, tmp_path, windows, visit, make_app
):
    with token_file.editing(path := tmp_path / "tokens.json") as tokens:
        tokens.append(token_file.Token("root", token_file.digest("root"), [*Permission]))
    both = [start_dashboard(postgres_url, "--tokens-file", path, "--tls-proxy") for _ in range(2)]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-keyout", "key.pem"]
    certify = ["openssl", "req", "-x509", "-nodes", *key, "-out", "cert.pem", "-subj", "/CN=x"]
    subprocess.run(certify, cwd=tmp_path, check=True, capture_output=True)
    start_dashboard_nginx(processes, vacant_address, [each.address for each in both])

    first, second = windows
    first.goto(f"https://{vacant_address}/queues")
    sign_in(first)
    second.goto(f"https://{vacant_address}/jobs")
    make_app(both[0].broker.address, token="root").enqueue("before")
    expect(second.get_by_role("link", name="before")).to_be_visible()
    [cookie] = [each for each in first.context.cookies() if each["name"] == COOKIE]
    assert cookie["secure"]
    assert cookie["httpOnly"]

    def answers():
        copy = {"cookie": f"{COOKIE}={cookie['value']}"}
        return [visit(f"http://{x.address}").get("/", headers=copy).status_code for x in both]

    assert answers() == [200, 200]
    first.get_by_role("button", name="Sign out").click()
    asks_to_sign_in(first)
    assert answers() == [401, 401]
    asks_to_sign_in(second)


@pytest.mark.drill
def test_a_frozen_broker_is_not_shown_as_live(start_dashboard, sqlite_url, page, make_app):
    served = start_dashboard(sqlite_url)
    page.goto(f"http://{served.address}/jobs")
    expect(status := page.locator("#live")).to_have_text("● Live")
    served.broker.freeze()
    expect(status).to_contain_text("No answer")
    served.broker.thaw()
    make_app(served.broker.address).enqueue("after")
    expect(page.get_by_role("link", name="after")).to_be_visible()
    expect(status).to_have_text("● Live")


def test_neither_the_cookie_nor_the_store_holds_a_secret_and_a_session_expires(
    guard, visit, sqlite_url
):
    served = guard(sqlite_url)
    visitor, status = session_of(visit, served.url)
    secret = visitor.cookies[COOKIE]
    assert visit(served.url, secret).get("/").status_code == 401
    assert visit(served.url).get("/", headers={"cookie": f"{COOKIE}=root"}).status_code == 401
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as db:
        assert secret not in "".join(db.iterdump())
    runtime = served.server.broker.runtime
    began = runtime.now()
    for hours, answer in ((11.9, 200), (12.1, 401)):
        runtime.now = lambda hours=hours: began + hours * 3600
        assert status() == answer


def test_a_session_ends_for_good_when_its_token_is_revoked_or_changed(guard, visit):
    names = ("revoked", "replaced", "widened", "narrowed")
    served = guard(**dict.fromkeys(names, ([Permission.VIEW], None)))
    statuses = [session_of(visit, served.url, name)[1] for name in names]
    _, untouched = session_of(visit, served.url)
    with token_file.editing(served.tokens_file) as tokens:
        before, change = list(tokens), msgspec.structs.replace
        tokens[1:] = [
            change(tokens[2], sha256=token_file.digest("new")),
            change(tokens[3], permissions=[*Permission]),
            change(tokens[4], queues=["mail"]),
        ]
    eventually(lambda: [status() for status in statuses] == [401] * 4)
    with token_file.editing(served.tokens_file) as tokens:
        tokens[:] = before
    eventually(lambda: visit(served.url, "revoked").get("/workers").status_code == 200)
    assert [status() for status in (*statuses, untouched)] == [401] * 4 + [200]


@pytest.mark.parametrize("store", ["ordinary", "full", "without sessions"])
def test_signing_in_again_or_out_ends_a_session_whatever_the_store(
    guard, visit, monkeypatch, store
):
    async def refuse(*_):
        raise StoreFull("the store's disk is full")

    if store == "full":
        monkeypatch.setattr(SqlStore, "save_sign_in", refuse)
    elif store == "without sessions":
        monkeypatch.setattr("wakeline_broker.dashboard.session_keeper.SignIns", types.NoneType)
    url = guard().url
    visitor, earlier = session_of(visit, url)
    assert earlier() == 200
    visitor.submit("/sign-in", token="root")
    assert (earlier(), visitor.get("/workers").status_code) == (401, 200)
    visitor, status = session_of(visit, url)
    visitor.submit("/sign-out")
    assert status() == 401


def test_an_outage_of_the_store_is_not_taken_for_the_end_of_a_session(
    guard, visit, stoppable_postgres
):
    visitor, status = session_of(visit, guard(stoppable_postgres.url).url)
    stoppable_postgres.stop()
    answer = visitor.get("/workers")
    assert (answer.status_code, "Sign in" in answer.text) == (503, False)
    stoppable_postgres.start()
    eventually(lambda: status() == 200)
