import signal
import sys

import pytest

from harness import PATIENCE
from wakeline import JobFailed
from wakeline.v1 import types_pb2, worker_pb2


@pytest.mark.parametrize(("name", "remedy"), [("absent/a.db", "create it"), ("a.db", "migrate")])
def test_a_missing_sqlite_file_is_named(wakeline, tmp_path, name, remedy):
    run = wakeline("schema", "verify", "--store", f"sqlite:///{tmp_path / name}")
    assert (run.status, str(tmp_path / name) in run.err, remedy in run.err) == (1, True, True)


def test_an_option_that_was_left_out_is_named_with_its_variable(wakeline):
    run = wakeline("schema", "verify")
    assert run.status == 2
    assert run.err == "error: --store is missing; give it, or set WAKELINE_STORE\n"
    assert wakeline("schema", "verify", "sqlite:///jobs.db").err == run.err
    assert "--store requires an argument" in wakeline("schema", "verify", "--store").err


@pytest.mark.parametrize("words", [["--stor", "memory://"], ["--stor=memory://"]])
def test_a_mistyped_option_is_named_whether_or_not_the_command_needs_it(wakeline, words):
    for command in (["schema", "verify"], ["broker"]):
        run = wakeline(*command, *words)
        assert (run.status, run.err) == (
            2,
            "error: Unknown option: --stor. Did you mean --store?\n",
        )


def test_migrate_says_what_it_made(wakeline, store_url):
    def migrate(*options):
        return wakeline("schema", "migrate", "--store", store_url, *options).err.strip()

    assert migrate("--outbox-only") == "Created the outbox in 'wakeline'."
    assert migrate() == "Created the schema 'wakeline'."
    assert migrate() == "The schema 'wakeline' was up to date already."


def test_an_absent_postgres_is_named_without_its_password(wakeline, vacant_address):
    run = wakeline("schema", "verify", "--store", f"postgresql://me:secret@{vacant_address}/jobs")
    assert f"PostgreSQL at {vacant_address}" in run.err
    assert "secret" not in run.err


def test_a_missing_database_suggests_createdb(wakeline, postgres_url):
    url = f"{postgres_url}{'&' if '?' in postgres_url else '?'}dbname=absent"
    assert "createdb" in wakeline("schema", "verify", "--store", url).err


def test_wait_says_what_holds_a_job_up_and_that_ctrl_c_leaves_it(app, raw, processes):
    command = processes.wakeline("enqueue", "job", "--wait", url=app.url)
    command.wait_for_output("waits for a worker that takes its name and queue")
    worker = raw.worker("job")
    failure = types_pb2.Failure(message="boom")
    worker.finish(*worker.claim(), kind=worker_pb2.OUTCOME_KIND_FAILED, failure=failure)
    [job] = app.admin.jobs()
    command.wait_for_output(f"Attempt 1 of job {job.id} failed: boom")
    command.send(signal.SIGINT)
    assert (command.wait(), command.stdout) == (130, "")
    assert f"The job remains; `wakeline jobs cancel {job.id}`" in command.stderr


def test_show_prints_the_arguments_and_the_output(app, raw, wakeline):
    handle = app.enqueue("job", {"path": "cat.png"})
    worker = raw.worker("job")
    worker.finish(*worker.claim(), output=b'"%s"' % (b"x" * 600))
    shown = wakeline("jobs", "show", handle.id).out
    assert '{"path":"cat.png"}' in shown
    assert "xxx... (--json prints it all)" in shown
    [job] = wakeline("jobs", "show", handle.id, "--json").json()
    assert (job["arguments"], job["output"]) == ({"path": "cat.png"}, "x" * 600)


def test_a_file_for_an_absent_broker_leaves_nothing_in_doubt(wakeline, vacant_address, tmp_path):
    (file := tmp_path / "jobs.jsonl").write_text("{}\n" * 3)
    run = wakeline("enqueue", "job", "--from", file, "--url", vacant_address, "--patience", 0)
    assert run.err.startswith("error: nothing was enqueued: cannot reach the broker")


@pytest.mark.parametrize("text", ['[{"a": 1}]', '[\n  {"a": 1}\n]\n'])
def test_a_json_array_is_called_one(app, wakeline, tmp_path, text):
    (file := tmp_path / "jobs.json").write_text(text)
    assert "holds a JSON array" in wakeline("enqueue", "job", "--from", file).err


@pytest.mark.parametrize(
    "words", [("tail", "--from", "9" * 18), ("jobs", "list", "--workflow", "w")]
)
def test_a_value_that_the_broker_refuses_is_named_by_its_option(app, wakeline, words):
    run = wakeline(*words)
    assert run.status == 2
    assert run.err.startswith(f"error: {words[-2]} is ")
    assert words[-1] in run.err


def test_pausing_a_mistyped_queue_suggests_the_real_one(app, wakeline):
    app.enqueue("job", queue="mail")
    assert "Did you mean 'mail'?" in wakeline("queues", "pause", "mial").err
    assert wakeline("queues", "pause", "mail").err == ""


def test_a_table_too_wide_for_the_terminal_is_folded_between_values(app, wakeline, monkeypatch):
    handle = app.enqueue("thumbnail", queue="images")
    monkeypatch.setenv("COLUMNS", "80")
    assert len(wakeline("jobs", "list").out.splitlines()[1]) > 80
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    lines = wakeline("jobs", "list").out.splitlines()
    assert lines[0].startswith(f"id: {handle.id}  name: thumbnail")
    assert max(map(len, lines)) <= 80


def test_job_failed_spells_out_control_characters(app, raw):
    handle = app.enqueue("job")
    worker = raw.worker("job")
    failure = types_pb2.Failure(message="\x1b[2J")
    worker.finish(*worker.claim(), kind=worker_pb2.OUTCOME_KIND_ABORTED, failure=failure)
    with pytest.raises(JobFailed) as caught:
        handle.result(PATIENCE)
    assert str(caught.value).endswith(r"\x1b[2J")
    assert caught.value.failure.message == "\x1b[2J"
