"""The client in real web servers, and in processes that gevent has patched."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import pytest

from harness import PATIENCE, eventually

SITE = """
import json, wakeline
app = wakeline.App()
app.enqueue("imported")  # With --preload, this connects before the fork.

def site(environ, start_response):
    _, verb, subject = environ["PATH_INFO"].split("/")
    if verb == "enqueue":
        answer = [app.enqueue(subject).id for _ in range(3)]
    else:
        app.enqueue("waiting")
        try:
            app.handle(subject).result()
        except wakeline.JobCancelled:
            answer = "cancelled"
    start_response("200 OK", [])
    return [json.dumps(answer).encode()]
"""
PATCH = "from gevent import monkey; monkey.patch_all()\n"


@pytest.fixture
def app(make_app, quick_broker):
    return make_app(quick_broker.address)


@pytest.mark.drill
@pytest.mark.parametrize(
    ("options", "prelude", "waiters"),
    [
        ("-k sync --workers 2", "", 1),
        ("-k sync --workers 2 --preload", "", 1),
        ("-k gthread --threads 4 --preload", "", 3),
        # More waiters than gevent has real threads.
        ("-k gevent", "", 25),
        ("-k gevent --preload", "", 25),
        ("-k gevent --preload", PATCH, 25),
    ],
    ids=["sync", "sync-preload", "gthread", "gevent", "gevent-preload", "gevent-patched-preload"],
)
def test_gunicorn_enqueues_while_other_requests_wait_for_results(
    app, processes, tmp_path, options, prelude, waiters
):
    (tmp_path / "web.py").write_text(prelude + SITE)
    arguments = ("--bind", "127.0.0.1:0", "--no-control-socket", *options.split(), "web:site")
    server = processes.python("-m", "gunicorn", *arguments, url=app.url)
    server.wait_for_output("Listening at: ")
    address = server.output.partition("Listening at: ")[2].split()[0]

    def get(path):
        with build_opener(ProxyHandler({})).open(address + path, timeout=PATIENCE) as response:
            return json.load(response)

    def count(name):
        return len(list(app.admin.jobs(name=name)))

    [awaited, *_] = get("/enqueue/first")
    with ThreadPoolExecutor(waiters) as pool:
        answers = [pool.submit(get, f"/wait/{awaited}") for _ in range(waiters)]
        eventually(lambda: count("waiting") == waiters, "the requests that wait")
        assert len({each for _ in range(5) for each in get("/enqueue/more")}) == count("more") == 15
        app.handle(awaited).cancel()
        assert [each.result() for each in answers] == ["cancelled"] * waiters
    assert server.terminate() == 0
    assert "Traceback" not in server.output


USES_EVERYTHING = """
import asyncio, gevent, pytest, wakeline
app = wakeline.App()
with app.tail() as transitions:
    handles = [app.enqueue("job") for _ in range(3)]
    assert [next(transitions).job_id for _ in handles] == [each.id for each in handles]
with gevent.Timeout(0.1, False):
    handles[0].result()
assert asyncio.run(app.aenqueue("job")).status().state == "scheduled"
with pytest.raises(wakeline.WakelineError, match="gevent has patched; use tail"):
    asyncio.run(anext(app.atail()))
"""


@pytest.mark.parametrize(
    "before",
    ["", pytest.param("import wakeline\n", marks=pytest.mark.drill)],
    ids=["then", "after"],
)
def test_a_patched_script_can_enqueue_wait_tail_and_exit(app, processes, before):
    script = processes.python("-c", before + PATCH + USES_EVERYTHING, url=app.url)
    assert script.wait() == 0, script.output


def test_a_patched_worker_refuses_to_start_and_says_why(app, processes, tmp_path):
    jobs = "import wakeline\napp = wakeline.App()\napp.job('job')(lambda: None)"
    (tmp_path / "patched.py").write_text(PATCH + jobs)
    worker = processes.worker("patched:app", url=app.url)
    assert worker.wait() == 1
    assert "error: a worker cannot run in a process that gevent has patched" in worker.output
