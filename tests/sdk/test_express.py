"""A blocking caller that enqueues often moves to a stream, and notices no difference."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from wakeline import App, Refused
from wakeline.transport import express
from wakeline_broker.rpc.jobs import JobService


@pytest.fixture(autouse=True)
def _always_busy(monkeypatch):
    monkeypatch.setattr(express, "_BUSY_SECONDS", 3600)
    monkeypatch.setattr(express, "_LIFE_SECONDS", 20)


@pytest.fixture
def streams(monkeypatch):
    """The streams that brokers in this process have been asked for."""
    opened, serve = [], JobService.EnqueueStream

    async def counted(self, requests):
        opened.append(self.context)
        await serve(self, requests)

    monkeypatch.setattr(JobService, "EnqueueStream", counted)
    return opened


def test_many_calls_share_one_stream_and_each_gets_its_own_answer(streams, app, add):
    bad = add.using()
    bad._template.fields["priority"] = 5000  # Only the broker will notice.
    first = [add.using(idempotency_key=str(n)).enqueue(n) for n in range(20)]
    with pytest.raises(Refused, match="priority"):
        bad.enqueue(1)
    again = add.using(idempotency_key="7").enqueue(7)

    assert (again.id, again.duplicate) == (first[7].id, True)
    assert not any(handle.duplicate for handle in first)
    assert len(streams) == 1


def test_threads_share_an_app_without_losing_or_doubling_a_job(app, add):
    with ThreadPoolExecutor(8) as pool:
        handles = list(pool.map(add.enqueue, range(300)))

    assert sorted(job.id for job in app.admin.jobs()) == sorted(handle.id for handle in handles)


def test_a_stream_that_its_broker_broke_costs_no_call(start_broker, sqlite_url):
    broker = start_broker(sqlite_url)
    app = App(broker.address)
    ids = [app.enqueue("job").id for _ in range(3)]
    broker.restart()
    ids += [app.enqueue("job").id for _ in range(3)]

    assert [job.id for job in app.admin.jobs()] == ids[::-1]
    app.close()


FORKING = """
import os, sys
from wakeline import App

app = App(sys.argv[1])
for _ in range(20):
    for _ in range(5):
        app.enqueue("parent")
    if not (child := os.fork()):
        for _ in range(5):
            app.enqueue("child")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_process_may_fork_while_its_stream_is_open(quick_broker, connect):
    subprocess.run([sys.executable, "-c", FORKING, quick_broker.address], check=True, timeout=120)

    assert connect(quick_broker.address).queue().scheduled == 200
