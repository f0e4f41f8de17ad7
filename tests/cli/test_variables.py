import pytest

from wakeline_broker.cli import build
from wakeline_broker.core.durations import parse_duration


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("WAKELINE_PRIORTY", "WAKELINE_PRIORITY"),
        ("WAKELINE_ULR", "WAKELINE_URL"),
        ("WAKELINE_TOKNE", "WAKELINE_TOKEN"),
        ("WAKLINE_QUEUE", "WAKELINE_QUEUE"),
        ("wakeline_queue", "WAKELINE_QUEUE"),
    ],
)
def test_a_misspelt_variable_is_named_and_stops_nothing(app, wakeline, monkeypatch, typed, meant):
    monkeypatch.setenv(typed, "s3cret")
    run = wakeline("enqueue", "job")
    assert (run.status, len(list(app.admin.jobs()))) == (0, 1)
    assert f"warning: Wakeline does not read {typed}. Did you mean {meant}?\n" in run.err
    assert "s3cret" not in run.err


def test_variables_of_kubernetes_the_app_and_other_commands_pass_in_silence(
    app, wakeline, monkeypatch
):
    for name in (
        *("PORT", "PORT_7411_TCP", "PORT_7411_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_GRPC"),
        *("PATIENCE_PORT", "DATABASE_URL", "VERSION", "QUEUES", "TLS_CLIENT_CA", "TOKENS_FILE"),
    ):
        monkeypatch.setenv(f"WAKELINE_{name}", "tcp://127.0.0.1:1")
    run = wakeline("jobs", "list")
    assert (run.status, "warning" in run.err) == (0, False)


def test_a_worker_names_a_misspelt_variable_and_works(app, processes, tmp_path):
    (tmp_path / "tasks.py").write_text(
        "from wakeline import App\napp = App()\napp.job('one')(lambda: 1)"
    )
    handle = app.enqueue("one")
    worker = processes.worker("tasks:app", "--burst", url=app.url, env={"WAKELINE_CONCURENCY": "1"})
    assert (worker.wait(), handle.result(0)) == (0, 1)
    assert "WAKELINE_CONCURENCY. Did you mean WAKELINE_CONCURRENCY?" in worker.output


@pytest.mark.parametrize(
    ("line", "status"), [("--help", 0), ("--version", 0), ("jobs", 0), ("worker -h", 0), ("x", 2)]
)
def test_a_line_that_runs_no_command_is_not_upset_by_a_variable(
    wakeline, monkeypatch, line, status
):
    monkeypatch.setenv("WAKELINE_ULR", "1")
    assert wakeline(*line.split()).status == status


def test_a_choice_a_switch_a_state_and_a_duration_are_read_as_they_were_meant(
    app, wakeline, monkeypatch
):
    monkeypatch.setenv("WAKELINE_JSON", "On")
    wakeline("enqueue", "job", "--priority", "2.0")
    listed = wakeline("jobs", "list", "--state", "Scheduled,dead-lettered", "--since", "1h 30min")
    assert [job["priority"] for job in listed.json()] == [2]
    bound = build().parse_args(["worker", "tasks:app", "--log-level", "INFO"])[1]
    assert bound.arguments["log_level"] == "info"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1h30m", 5400), ("2 hours", 7200), ("1m 500ms", 60.5), ("5mins", 300)],
)
def test_a_duration_may_have_parts_and_words(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("enqueue job --priority 1.6", "--priority"),
        ("worker tasks:app --concurrency 2.5", "--concurrency"),
        ("jobs list --limit 1e-1", "--limit"),
        ("enqueue job --delay 1M", "not a duration"),
        ("enqueue job --delay 1month", "not a duration"),
        ("enqueue job --delay 1h30", "not a duration"),
        ("enqueue job --delay 1,5h", "not a duration"),
        ("worker tasks:app --queues a=1,a=2", "'a' twice"),
    ],
)
def test_a_value_that_would_have_to_be_guessed_is_refused_by_name(app, wakeline, line, said):
    run = wakeline(*line.split())
    assert (run.status, said in run.err) == (2, True)
