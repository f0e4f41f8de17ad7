"""SQLite on a full disk: a small file system of the test's own, or a limit on the file's pages."""

import os
import subprocess
from contextlib import suppress

import grpc
import httpx
import pytest

from harness import eventually
from wakeline import WakelineError
from wakeline.v1 import types_pb2
from wakeline_broker.access import Permission, Security, token_file
from wakeline_broker.shell.maintenance.retention import Retention
from wakeline_stores.sqlite import room
from wakeline_stores.sqlite.file import SqliteStore
from wakeline_stores.sqlite.reserve import Reserve

FULL = (503, "the store's disk is full\n")
READY = (200, "ok\n")


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"sqlite:///{folder}/jobs.db"

    def fill(self):
        """As another program would."""
        with suppress(OSError), open(self.folder / "hog", "ab", buffering=0) as hog:
            while True:
                hog.write(bytes(4096))


@pytest.fixture
def mounted(tmp_path, cleanup):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount).returncode:
        pytest.skip("mounting a small file system takes root")
    cleanup.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    return Disk(folder)


@pytest.fixture
def limited(tmp_path, monkeypatch):
    connect = SqliteStore._connect
    limit = "PRAGMA max_page_count = 800;"
    monkeypatch.setattr(SqliteStore, "_connect", lambda store, rest: connect(store, limit + rest))
    return Disk(tmp_path)


@pytest.fixture(params=["limited", pytest.param("mounted", marks=pytest.mark.drill)])
def disk(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start(start_quick_broker, connect):
    def start(disk, **settings):
        settings |= {"poll_interval": 0.05, "dashboard": "127.0.0.1:0"}
        broker = start_quick_broker(disk.url, **settings)
        return broker, connect(broker.address)

    return start


def readiness(broker):
    answer = httpx.get(f"{broker.server.dashboard_url}/readyz", trust_env=False)
    return answer.status_code, answer.text


def enqueue_until_refused(client, size=20_000, at_once=5):
    ids = []
    with pytest.raises(grpc.RpcError, match="disk is full") as refusal:  # noqa: PT012
        while True:
            ids += client.enqueue_many("work", [{"data": "x" * size}] * at_once)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    return ids


def finish(client, count):
    worker = client.worker("work")
    for _ in range(count):
        worker.finish(*worker.claim())


def check_stays_full(broker):
    """Through ten probes of the store."""
    eventually(lambda: readiness(broker) == FULL, timeout=10)
    presence, seen = broker.server.broker.presence, []
    refresh = presence.refresh
    presence.refresh = lambda: seen.append(broker.server.broker.runtime.health.ready) or refresh()
    eventually(lambda: len(seen) >= 10)
    del presence.refresh
    assert not any(seen)


def check_resumes(broker, client):
    eventually(lambda: readiness(broker) == READY, timeout=20)
    job_id = client.enqueue("after", {"data": "x" * 50_000})
    worker = client.worker("after")
    worker.finish(*worker.claim())
    assert client.job(job_id).state == types_pb2.STATE_SUCCEEDED


@pytest.mark.drill
@pytest.mark.parametrize(("size", "at_once"), [(20_000, 5), (500, 200), (1_000_000, 1)])
def test_an_operator_empties_a_store_that_waiting_jobs_have_filled(
    size, at_once, mounted, start, processes
):
    broker, client = start(mounted)
    for _ in range(2):
        ids = enqueue_until_refused(client, size, at_once)
        check_stays_full(broker)
        assert client.queue().scheduled >= len(ids) > 0

        while waiting := client.queue().scheduled:
            processes.run("jobs", "cancel", "--all", url=broker.address)
            assert client.queue().scheduled < waiting
            command = processes.run("jobs", "delete", "--all", "--yes", url=broker.address)
            assert command.returncode == 0, command.output
        check_resumes(broker, client)


@pytest.mark.drill
def test_a_broker_starts_on_a_full_disk_and_deletes_jobs(disk, start, processes):
    broker, client = start(disk)
    for job_id in client.enqueue_many("work", [{"data": "x" * 100_000}] * 15):
        client.cancel(job_id)
    waiting = enqueue_until_refused(client)
    broker.close()
    if disk.folder.is_mount():
        disk.fill()

    broker, client = start(disk)
    check_stays_full(broker)
    command = processes.run("jobs", "delete", "--all", "--yes", url=broker.address)
    assert command.returncode == 0, command.output
    assert (client.queue().cancelled, client.queue().scheduled) == (0, len(waiting))
    check_resumes(broker, client)


@pytest.mark.drill
def test_retention_frees_a_full_disk_and_work_resumes(disk, start):
    broker, client = start(disk)
    client.enqueue_many("work", [{"data": "x" * 100_000}] * 15)
    finish(client, 15)
    enqueue_until_refused(client)
    if disk.folder.is_mount():
        disk.fill()
    check_stays_full(broker)

    broker.server.broker.purge._retention = Retention(succeeded=0)
    check_resumes(broker, client)


@pytest.mark.drill
def test_a_killed_broker_starts_on_a_disk_that_another_program_fills(
    mounted, start_broker, start, connect
):
    killed = start_broker(mounted.url)
    ids = connect(killed.address).enqueue_many("work", [{"data": "x" * 100_000}] * 20)
    killed.kill()
    mounted.fill()

    broker, client = start(mounted)
    assert client.queue().scheduled == len(ids)
    enqueue_until_refused(client)
    check_stays_full(broker)
    (mounted.folder / "hog").unlink()
    check_resumes(broker, client)


@pytest.mark.drill
def test_a_program_that_takes_all_free_space_leaves_enough_to_delete_jobs(
    mounted, start, processes, monkeypatch
):
    broker, client = start(mounted)
    ids = client.enqueue_many("work", [{"data": "x" * 100_000}] * 15)
    for job_id in ids:
        client.cancel(job_id)
    enqueue_until_refused(client)
    broker.close()
    mounted.fill()

    release = Reserve.release
    with monkeypatch.context() as patch:
        broker, client = start(mounted)
        patch.setattr(Reserve, "release", lambda *args: (release(*args), mounted.fill()))
        for _ in range(3):
            processes.run("jobs", "cancel", "--all", url=broker.address)

    command = processes.run("jobs", "delete", *ids, url=broker.address)
    assert command.returncode == 0, command.output
    check_resumes(broker, client)


@pytest.mark.drill
def test_a_disk_that_fills_all_at_once_finds_the_reserve_made(
    mounted, start, processes, monkeypatch
):
    monkeypatch.setattr(room, "_PLENTY", 4096)
    broker, client = start(mounted)
    for job_id in client.enqueue_many("work", [{"data": "x" * 100_000}] * 15):
        client.cancel(job_id)
    mounted.fill()

    command = processes.run("jobs", "delete", "--all", "--yes", url=broker.address)
    assert command.returncode == 0, command.output
    check_resumes(broker, client)


@pytest.mark.drill
def test_a_migration_on_a_full_disk_asks_only_for_space(mounted, processes):
    mounted.fill()
    refused = processes.run("schema", "migrate", "--store", mounted.url)
    assert "too full to migrate" in refused.output
    assert "delete jobs" not in refused.output
    (mounted.folder / "hog").unlink()
    assert processes.run("schema", "migrate", "--store", mounted.url).returncode == 0


@pytest.mark.drill
def test_an_operator_signs_in_and_out_on_a_full_disk(mounted, start, tmp_path, make_app):
    with token_file.editing(path := tmp_path / "tokens.json") as tokens:
        tokens.append(token_file.Token("root", token_file.digest("root"), [*Permission]))
    broker, _ = start(mounted, security=Security(tokens_file=path))
    app = make_app(broker.address, token="root")
    app.enqueue("work")
    mounted.fill()
    with pytest.raises(WakelineError, match="disk is full"):
        app.enqueue("work", {"data": os.urandom(400_000).hex()})
    with httpx.Client(base_url=broker.server.dashboard_url, trust_env=False) as browser:
        form = {"csrf": browser.get("/").cookies["wakeline_csrf"], "token": "root"}
        session = browser.post("/sign-in", data=form).cookies["wakeline_session"]
        assert browser.get("/jobs").status_code == 200
        assert browser.post("/sign-out", data=form).status_code == 303
        copy = {"cookie": f"wakeline_session={session}"}
        assert browser.get("/jobs", headers=copy).status_code == 401
