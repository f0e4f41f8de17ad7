import re
import subprocess
import sys
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs/guides/testing.md"

UNUSED = """
import sys

def test_nothing_heavy_is_loaded(request):
    assert request.config.pluginmanager.has_plugin("wakeline")
    ours = sorted(name for name in sys.modules if name.startswith("wakeline"))
    assert ours == ["wakeline_broker", "wakeline_broker.testing", "wakeline_broker.testing.plugin"]
    assert not {"grpc", "google.protobuf", "msgspec"} & set(sys.modules)
"""

DJANGO = """
import django
from django.conf import settings

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}})
django.setup()

from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.test import TestCase, TransactionTestCase
from wakeline import App, TransactionError
from wakeline.django import DjangoScope
from wakeline_broker.testing import Harness

app = App(scope=DjangoScope)

@app.job("read")
def read() -> int:
    return connection.cursor().execute("SELECT n FROM numbers").fetchone()[0]

class Test(TestCase):
    def test_a_handler_sees_uncommitted_rows(self):
        connection.cursor().execute("CREATE TABLE numbers AS SELECT 7 AS n")
        with Harness(app, raise_errors=True):
            assert [read.enqueue().result() for _ in range(2)] == [7, 7]

    def test_a_block_that_is_rolled_back_enqueues_nothing(self):
        with Harness(app) as jobs:
            with transaction.atomic():
                kept = read.using(transaction=connection).enqueue()
                with self.assertRaises(OSError), transaction.atomic():
                    read.using(transaction=connection).enqueue()
                    raise OSError
            with transaction.atomic():
                read.using(transaction=connection).enqueue()
                transaction.set_rollback(True)
            assert [job.handle.id for job in jobs.enqueued()] == [kept.id]

class Committing(TransactionTestCase):
    test_rollbacks = Test.test_a_block_that_is_rolled_back_enqueues_nothing

    def test_a_missing_atomic_is_refused(self):
        with Harness(app) as jobs:
            self.assertRaises(TransactionError, read.using(transaction=connection).enqueue)
            with transaction.atomic():
                read.using(transaction=connection).enqueue()
            assert len(jobs.enqueued()) == 1

def test_a_test_that_may_not_use_the_database_follows_one_that_did(wakeline, monkeypatch):
    connection.ensure_connection()
    # This is how pytest-django bars the database.
    monkeypatch.setattr(BaseDatabaseWrapper, "ensure_connection", lambda _: 1 / 0)
    wakeline(app, raise_errors=True)
    assert app.job("pure")(lambda: 7).enqueue().result() == 7
"""


def passed(folder):
    """How many tests pass in a fresh pytest, in a project with no conftest."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return int(re.search(r"(\d+) passed", ran.stdout)[1])


def test_a_project_that_does_not_use_the_fixture_imports_nothing_heavy(tmp_path):
    (tmp_path / "test_unused.py").write_text(UNUSED)
    assert passed(tmp_path) == 1


def test_the_guides_examples_pass_and_so_do_djangos_test_cases(tmp_path):
    tasks, *tests = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    (tmp_path / "tasks.py").write_text(tasks)
    (tmp_path / "test_guide.py").write_text("\n\n".join(tests))
    (tmp_path / "test_django.py").write_text(DJANGO)
    assert passed(tmp_path) == "".join(tests).count("def test_") + 5
