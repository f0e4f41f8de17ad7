"""Jobs that kill their worker, on one worker that is started again each time."""

import re

import pytest

from harness import eventually
from wakeline import State


@pytest.mark.drill
@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("store_url", "crashers", "healthy", "seconds"),
    [("sqlite", [0], 31, 4), ("postgres", [0, 0, 0.5], 13, 2)],
    indirect=["store_url"],
)
def test_only_the_jobs_that_crash_are_dead_lettered_and_other_work_keeps_flowing(
    store_url, crashers, healthy, seconds, start_broker, make_app, stage
):
    broker = start_broker(store_url, lease=1)
    app = make_app(broker.address)
    innocent = [app.enqueue("healthy", {"seconds": seconds}) for _ in range(healthy)]
    guilty = [app.enqueue("crash", {"after": after}) for after in crashers]
    worker = stage.worker("only", broker.address, app="crashing")
    quick, done_meanwhile = [], 0

    def all_ended():
        nonlocal done_meanwhile
        if not worker.running:
            worker.start()
        if not quick or quick[-1].status().state is State.SUCCEEDED:
            done_meanwhile = len(quick)
            quick.append(app.enqueue("healthy", {"seconds": 0}))
        return all(each.status().ended_at for each in guilty + innocent)

    eventually(all_ended, timeout=350, interval=0.2)

    assert {each.status().state for each in innocent} == {State.SUCCEEDED}
    assert {each.status().state for each in guilty} == {State.DEAD_LETTERED}
    assert done_meanwhile >= 10
    assert not list(app.admin.jobs(name="healthy", states=[State.DEAD_LETTERED]))


@pytest.mark.drill
def test_a_supervisor_does_not_keep_other_work_waiting_longer_after_each_crashing_job(
    start_quick_broker, make_app, stage
):
    app = make_app(start_quick_broker(lease=0.5, poll_interval=0.05).address)
    app.enqueue("crash")
    supervisor = stage.worker("both", app.url, "--processes", "2", app="crashing")

    eventually(lambda: supervisor.output.count("restarting in") >= 3)

    assert set(re.findall(r"restarting in (\S+) s", supervisor.output)) == {"0.5"}
