"""`wakeline observers`."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from wakeline import ObserverStatus
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, option
from wakeline_broker.cli.output import counted, print_done, print_rows, shorten
from wakeline_broker.cli.terminal import UsageError

observers = App(name="observers", help="List, replay, reset and remove observers.")

ObserverId = Annotated[str, Parameter(help="The observer's id.")]


@observers.command(name="list")
def list_observers(*, client: Client = DEFAULT_CLIENT) -> None:
    """List the named observers, with their lag and the error that each is retrying."""
    print_rows(
        client.connect().admin.observers(),
        {
            "id": lambda observer: observer.id,
            "position": lambda observer: observer.position,
            "lag": lambda observer: observer.lag,
            "failures": lambda observer: observer.failures,
            "dead": lambda observer: observer.dead_deliveries,
            "lost": lambda observer: (
                observer.lost
                and f"{observer.lost.first}-{observer.lost.last}"
                + (" (rewound)" if observer.lost.rewound else "")
            ),
            "consumer": lambda observer: observer.consumer_id,
            "filter": _describe_filter,
            "failure": lambda observer: shorten(observer.failure),
        },
        json=client.json,
        empty="No observer is registered. Declare one with @app.observer, and start a worker.",
    )


observers.default(list_observers)


@observers.command
def dead(observer_id: ObserverId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """List the deliveries that an observer gave up on."""
    print_rows(
        client.connect().admin.dead_deliveries(observer_id),
        {
            "position": lambda delivery: str(delivery.transition.position),
            "job": lambda delivery: delivery.transition.job_id,
            "name": lambda delivery: delivery.transition.name,
            "state": lambda delivery: delivery.transition.state,
            "failed": lambda delivery: delivery.failed_at,
            "replaying": lambda delivery: "yes" if delivery.replaying else None,
            "failure": lambda delivery: shorten(delivery.failure),
        },
        json=client.json,
        empty="This observer has no dead deliveries.",
    )


@observers.command
def replay(
    observer_id: ObserverId,
    /,
    *,
    position: Annotated[int | None, option("POSITION", "Only the one at this position.")] = None,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Deliver an observer's dead deliveries once more."""
    count = client.connect().admin.replay(observer_id, position)
    message = f"{counted(count, 'dead delivery', 'dead deliveries')} will be replayed"
    print_done(message, {"count": count}, json=client.json)


@observers.command
def reset(
    observer_id: ObserverId,
    to: Annotated[str, Parameter(help="start, now, or the position to go on after.")],
    /,
    *,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Move an observer's cursor, to skip transitions or to see them again."""
    position = client.connect().admin.reset_observer(observer_id, _place(to))
    message = f"{observer_id} goes on after position {position}"
    print_done(message, {"id": observer_id, "position": position}, json=client.json)


@observers.command
def remove(observer_id: ObserverId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Delete an observer that no worker runs any more, with its dead deliveries."""
    client.connect().admin.remove_observer(observer_id)
    print_done(f"{observer_id} is removed", {"id": observer_id, "removed": True}, json=client.json)


def _place(text: str) -> Literal["start", "now"] | int:
    if text == "start":
        return "start"
    try:
        return "now" if text == "now" else int(text)
    except ValueError:
        raise UsageError(f"cannot reset to {text!r}; give start, now or a position") from None


def _describe_filter(observer: ObserverStatus) -> str:
    parts = {"state": ",".join(observer.states), "name": observer.name, "queue": observer.queue}
    return " ".join(f"{field}={value}" for field, value in parts.items() if value)
