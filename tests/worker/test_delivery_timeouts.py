from harness import eventually
from wakeline import Retry, StopReason, current_job


def test_a_blocking_observer_learns_of_its_timeout_while_it_runs(app, start_worker):
    app.enqueue("unhandled")
    reasons = []

    @app.observer("watch", from_start=True, timeout=0.5, retry=Retry(attempts=1))
    def watch(transition):
        reasons.append(eventually(lambda: current_job().stop_reason))

    @app.observer("prompt", from_start=True)
    def prompt(transition):
        reasons.append(current_job().stop_reason)

    start_worker(app)
    eventually(lambda: len(reasons) == 2)
    assert set(reasons) == {None, StopReason.TIMEOUT}
    eventually(lambda: list(app.admin.dead_deliveries("watch")))
