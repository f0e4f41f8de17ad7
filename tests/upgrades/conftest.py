import json
from pathlib import Path

import pytest

from harness import BrokerProcess
from harness.released import Released, unpack

APPS = Path(__file__).parent / "apps"


@pytest.fixture(scope="session")
def released_folder(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def released(processes, released_folder):
    return Released(processes, released_folder)


@pytest.fixture
def start_released_broker(released, cleanup):
    def start(store):
        broker = BrokerProcess(released, store, lease=30)
        cleanup.callback(broker.close)
        return broker.wait_until_ready()

    return start


class Shop:
    """Runs the programs in apps/ on the release, reads their journals and opens their gates."""

    def __init__(self, released, folder):
        self._released = released
        self._folder = folder
        self._options = {"cwd": APPS, "env": {"SHOP": folder, "RELEASED": released.folder}}

    def worker(self, app, address, *arguments):
        return self._released.wakeline("worker", app, *arguments, url=address, **self._options)

    def client(self, address, *arguments):
        """Runs a function of client.py, and returns what it does."""
        process = self._released.python("client.py", *arguments, url=address, **self._options)
        assert process.wait() == 0, process.output
        return json.loads(process.stdout)

    def journal(self, name):
        path = self._folder / f"{name}.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def attempts(self, job_id):
        return [each["attempt"] for each in self.journal("starts") if each["job_id"] == job_id]

    def observed(self, observer, job_id):
        """The job's states as an observer saw them, after it has deduplicated on position."""
        seen = {}
        for each in self.journal(observer):
            assert seen.setdefault(each["position"], each) == each
        assert list(seen) == sorted(seen)
        return [each["state"] for each in seen.values() if each["job_id"] == job_id]

    def open_gate(self):
        (self._folder / "gate").touch()


@pytest.fixture
def shop(released, tmp_path):
    return Shop(released, tmp_path)
