"""Warns of a job that `wakeline enqueue` may have sent astray, as it cannot see the declaration."""

import contextlib

from wakeline import App, WakelineError
from wakeline_broker.cli.output import shorten
from wakeline_broker.cli.terminal import did_you_mean, say


def warn_if_astray(app: App, name: str, queue: str | None) -> None:
    """The job is stored already, so a broker that will not say must not fail the command."""
    with contextlib.suppress(WakelineError):
        if warning := _stranded(app, name, queue or "default"):
            say(warning)
    if queue is None and _may_belong_elsewhere(app):
        say(
            f"Without --queue it went to 'default'. If {name!r} is declared with another queue, "
            "that queue's limits and pause do not apply."
        )


def _stranded(app: App, name: str, queue: str) -> str | None:
    workers = list(app.admin.workers())
    waiters = [worker for worker in workers if name in worker.names]
    if any(not worker.queues or queue in worker.queues for worker in waiters):
        return None
    if waiters:
        served = shorten(", ".join(sorted({each for one in waiters for each in one.queues})), 200)
        return f"No live worker takes {name!r} from {queue!r}, only from {served}; see --queue."
    names = {each for worker in workers for each in worker.names}
    return f"No live worker takes {name!r}, so it waits for one.{did_you_mean(name, names)}"


def _may_belong_elsewhere(app: App) -> bool:
    try:
        return any(queue.name != "default" for queue in app.admin.queues())
    except WakelineError:
        return True
