"""What a search for deadlocks costs the broker."""

from types import SimpleNamespace

from wakeline_broker.contract import State, Worker
from wakeline_broker.core.deadlocks import Facts, Wait, deadlocks


def test_a_search_asks_each_worker_once_however_many_jobs_are_awaited(monkeypatch):
    asked, takes = [], Worker.takes
    monkeypatch.setattr(Worker, "takes", lambda *given: asked.append(given) or takes(*given))
    workers = [Worker(f"w{n}", ("inner",), (), 10, 0, 0) for n in range(30)]
    jobs, waits = {}, []
    for n in range(300):
        for name, state in (("outer", State.LEASED), ("inner", State.SCHEDULED)):
            jobs[f"{name}{n}"] = SimpleNamespace(
                id=f"{name}{n}", name=name, queue="q", key="", state=state, worker_id=f"w{n % 30}"
            )
        waits.append(Wait(f"inner{n}", {f"outer{n}"}, has_timeout=False))
    assert deadlocks(waits, Facts(jobs, {}, {}, workers)) == dict.fromkeys(waits, "slots")
    assert len(asked) == len(workers)
