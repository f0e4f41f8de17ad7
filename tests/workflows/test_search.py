import pytest

from wakeline import Refused
from wakeline_broker.rpc import workflows as service
from wakeline_stores.sql.graphs import finding


@pytest.mark.drill
@pytest.mark.parametrize("budget", [0, 1000])
def test_workflows_are_found_by_part_of_a_name_and_by_state(app, crew, monkeypatch, budget):
    monkeypatch.setattr(finding, "_BUDGET", budget)
    monkeypatch.setattr(service, "_PAGE", 1)
    runs = {}
    for name in ("Failed 100%", "cancelled", "succeeded", *["running"] * 25):
        flow = app.workflow(name)
        flow.add(app.call(name)).then(app.call(name))
        runs[name] = flow.enqueue()
    crew.fail("Failed 100%")
    runs["cancelled"].cancel()
    for _ in range(2):
        crew.succeed("succeeded")
    runs["Failed 100%"].wait(30)

    def found(**filter):
        return [each.name for each in app.admin.workflows(**filter)]

    assert found(state="failed") == found(name_contains="%") == ["Failed 100%"]
    assert found(name_contains="fAIL") == found(name="Failed 100%", state="failed")
    assert found(state="cancelled") == found(name_contains="ed", state="cancelled") == ["cancelled"]
    assert found(state="succeeded") == ["succeeded"]
    assert found(state="running") == ["running"] * 25
    assert found(name_contains="run", state="failed") == []
    with pytest.raises(Refused, match="one of running"):
        found(state="dead_lettered")
