from harness import PATIENCE
from wakeline.v1 import worker_pb2


def test_a_workflow_is_listed_shown_retried_cancelled_and_deleted(app, raw, wakeline):
    flow = app.workflow("[red]etl")
    flow.add(app.call("load"), label="first").then(app.call("save"))
    run = flow.enqueue()
    worker = raw.worker("load")
    worker.finish(worker.claim()[0], worker_pb2.OUTCOME_KIND_ABORTED)
    run.wait(PATIENCE)

    row = wakeline("workflows").out.splitlines()[1].split()
    assert row[:7] == [run.id, "[red]etl", "failed", "2", "0", "1", "1"]
    assert wakeline("workflows", "list", "--name", "other", "--json").json() == []
    search = ("workflows", "--json", "--name-contains", "ETL", "--state")
    assert [len(wakeline(*search, state).json()) for state in ("failed", "running")] == [1, 0]
    shown = wakeline("workflows", "show", run.id, "--limit", 1)
    assert shown.out.splitlines()[-1].split()[1:4] == ["first", "load", "dead_lettered"]
    assert "first 1 steps" in shown.err
    [shown] = wakeline("workflows", "show", run.id, "--state", "cancelled", "--json").json()
    assert (shown["state"], shown["counts"]["dead_lettered"]) == ("failed", 1)
    assert [step["name"] for step in shown["steps"]] == ["save"]

    assert wakeline("workflows", "retry", run.id).out == "2 steps were requeued\n"
    assert wakeline("workflows", "delete", run.id).status == 1
    assert wakeline("workflows", "cancel", run.id, "--json").json() == [{"changed": 2}]
    assert wakeline("workflows", "delete", run.id).status == 0
    gone = wakeline("workflows", "show", run.id)
    assert (gone.status, gone.err.count("\n"), run.id in gone.err) == (1, 1, True)
