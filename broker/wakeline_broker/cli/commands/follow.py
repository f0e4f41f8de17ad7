"""`wakeline tail` and `wakeline hints`, which print until they are stopped."""

import asyncio
import signal
from typing import Annotated

from wakeline import App, Refused, Transition
from wakeline.escaping import escape_controls
from wakeline_broker.cli.options import (
    DEFAULT_CLIENT,
    Client,
    NameFilter,
    QueueFilter,
    Queues,
    States,
    option,
)
from wakeline_broker.cli.output import print_json, print_transition
from wakeline_broker.cli.terminal import UsageError, log_to_stderr, say


def tail(
    *,
    state: States = (),
    name: NameFilter = None,
    queue: QueueFilter = None,
    observer: Annotated[
        str | None, option("OBSERVER", "Keep a durable cursor under this id, and resume from it.")
    ] = None,
    start: Annotated[
        str, option("TAIL_FROM", "now, start, or the first position to print.", name="--from")
    ] = "now",
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Print transitions as they happen."""
    log_to_stderr("warning")
    app = client.connect()
    after = None
    if start not in ("now", "start"):
        if observer is not None or not start.isdecimal():
            allowed = "now, start or a position" if observer is None else "now or start"
            raise UsageError(f"--from is {start!r}; use {allowed}")
        after = max(int(start) - 1, 0)
    rewind = start == "start"

    async def deliver(transition: Transition) -> None:
        print_transition(transition, json=client.json)

    if observer is not None:
        observe = app.observer(observer, states=state, name=name, queue=queue, from_start=rewind)
        observe(deliver)
        asyncio.run(_observe(app))
        return
    try:
        feed = app.tail(states=state, name=name, queue=queue, after=after, from_start=rewind)
        with feed:
            say(f"Following transitions at {app.url}.")
            for transition in feed:
                print_transition(transition, json=client.json)
    except Refused as error:
        if error.field != "after":
            raise
        raise UsageError(f"--from is {start};{str(error).partition(';')[2]}") from None


def hints(*, queues: Queues = (), client: Client = DEFAULT_CLIENT) -> None:
    """Print the names of queues that may have work."""
    log_to_stderr("warning")
    app = client.connect()
    with app.hints(queues) as names:
        say(f"Following hints at {app.url}.")
        for name in names:
            if client.json:
                print_json({"queue": name})
            else:
                print(escape_controls(name), flush=True)


async def _observe(app: App) -> None:
    from wakeline.worker import Worker

    # A worker waits for an absent broker for ever, but a command should say that it is absent.
    async for _ in app.admin.observers():
        break
    # A closed pipe must end the command. As a failed delivery it would be dead-lettered.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    worker = Worker(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, worker.stop)
    await worker.run()
