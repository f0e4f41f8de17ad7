import base64
import contextlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import eventually
from wakeline import App, Refused
from wakeline.outbox.destinations import publisher_for

KEY = b"twenty-four bytes or more"
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status = self.server.answer(event := json.loads(body))
        self.server.requests.append((status, event, self.headers, body))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        server.requests, server.answer = [], lambda event: 204
        server.taken = lambda: [event for status, event, *_ in server.requests if status == 204]
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def app(quick_broker):
    with contextlib.closing(App(quick_broker.address)) as app:
        yield app


@pytest.fixture
def forward(processes, hook):
    def start(app, *arguments):
        to = f"http://127.0.0.1:{hook.server_port}/hooks/path-token"
        env = {"WAKELINE_FORWARD_TO": to, "WAKELINE_WEBHOOK_SECRET": SECRET}
        arguments = ("forward", "out", "--from", "start", "--log-level", "debug", *arguments)
        return processes.wakeline(*arguments, url=app.url, env=env)

    return start


def test_a_webhook_gets_signed_cloudevents_in_each_jobs_order(app, hook, forward):
    app.enqueue("other")
    job = app.enqueue("mail")
    job.cancel()
    forwarder = forward(app, "--name", "mail")
    eventually(lambda: len(hook.requests) == 2)
    for _, event, headers, body in hook.requests:
        signed = f"{event['id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        assert headers["content-type"] == "application/cloudevents+json"
        assert (event["specversion"], event["subject"]) == ("1.0", job.id)
    assert [event["data"]["reason"] for event in hook.taken()] == ["enqueued", "cancelled"]
    assert hook.taken()[1]["type"] == "wakeline.job.cancelled"
    assert forwarder.terminate() == 0


def test_an_outage_of_several_leases_holds_the_cursor_and_dead_letters_nothing(app, hook, forward):
    # The first request loads the HTTP client, which on a busy machine can cost the cursor.
    app.enqueue("mail")
    forwarder = forward(app)
    eventually(lambda: [each.lag for each in app.admin.observers()] == [0])
    hook.requests.clear()
    started = len(forwarder.output)

    hook.answer = lambda event: 503
    first = app.enqueue("mail")
    eventually(lambda: len(hook.requests) >= 6)
    second = app.enqueue("mail")
    assert [each.lag for each in app.admin.observers()] == [2]
    hook.answer = lambda event: 204
    eventually(lambda: [event["subject"] for event in hook.taken()] == [first.id, second.id])
    assert not list(app.admin.dead_deliveries("out"))
    assert forwarder.output.count("holds its cursor") == 1
    assert "lost the broker" not in forwarder.output[started:]
    assert "path-token" not in forwarder.output
    assert SECRET[6:] not in forwarder.output


def test_an_event_that_is_refused_for_good_is_set_aside_alone(app, hook, forward):
    hook.answer = lambda event: 413 if event["data"]["name"] == "large" else 204
    jobs = [app.enqueue(name) for name in ("mail", "large", "mail")]
    forward(app)
    (dead,) = eventually(lambda: hook.requests and list(app.admin.dead_deliveries("out")))
    assert dead.transition.job_id == jobs[1].id
    eventually(lambda: [each.lag for each in app.admin.observers()] == [0])
    assert {event["subject"] for event in hook.taken()} == {jobs[0].id, jobs[2].id}


def test_forwarding_resumes_after_the_broker_is_killed(start_broker, sqlite_url, hook, forward):
    broker = start_broker(sqlite_url)
    with contextlib.closing(App(broker.address)) as app:
        forward(app).wait_for_output("is forwarding")
        broker.restart()
        job = app.enqueue("mail")
    eventually(lambda: [event["subject"] for event in hook.taken()] == [job.id])


def test_a_password_on_the_command_line_is_refused(processes, hook, app):
    to = f"amqp://me:sesame@127.0.0.1:{hook.server_port}/"
    command = processes.run("forward", "out", "--to", to, url=app.url)
    assert command.returncode == 2
    assert "WAKELINE_FORWARD_TO" in command.stderr
    assert "sesame" not in command.output


@pytest.mark.parametrize(
    "url",
    [
        "sesame",
        "ftp://me:sesame@127.0.0.1",
        "amqp://me:sesame/x@127.0.0.1",
        "kafka://[sesame",
        "https://127.0.0.1/sesame",
    ],
)
def test_a_mistaken_destination_or_secret_is_refused_without_being_quoted(url):
    with pytest.raises(Refused) as raised:
        publisher_for(url, webhook_secret="sesame")
    assert "sesame" not in str(raised.value)
