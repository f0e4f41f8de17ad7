"""Options that several commands share, and how their values are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token
from cyclopts.validators import Number

from wakeline import App, State
from wakeline_broker.cli.terminal import UsageError
from wakeline_broker.core.durations import UNITS, parse_duration


def option(variable: str, summary: str, **settings: Any) -> Parameter:
    """An option that the variable WAKELINE_`variable` can also set."""
    return Parameter(env_var=f"WAKELINE_{variable}", help=summary, **settings)


def duration(variable: str, summary: str, *, positive: bool = False) -> Parameter:
    return option(
        variable,
        summary,
        converter=_seconds,
        validator=Number(gt=0) if positive else (),
        metavar="DURATION",
        show_default=lambda seconds: None if seconds is None else _spell(seconds),
    )


def retention(variable: str, summary: str) -> Parameter:
    """A duration, or `forever`, which is None."""
    return option(
        variable,
        summary,
        converter=_seconds_or_forever,
        metavar="DURATION|forever",
        show_default=lambda seconds: "forever" if seconds is None else _spell(seconds),
    )


def comma_list(variable: str, summary: str, **settings: Any) -> Parameter:
    """An option that takes `a,b`, and may be repeated."""
    settings.setdefault("converter", _split_at_commas)
    return option(
        variable,
        summary,
        env_var_split=lambda _, value: [value],
        json_list=False,
        show_default=False,
        **settings,
    )


def _seconds(_: object, tokens: Sequence[Token]) -> float:
    return parse_duration(tokens[0].value)


def _seconds_or_forever(kind: object, tokens: Sequence[Token]) -> float | None:
    try:
        return None if tokens[0].value.strip() == "forever" else _seconds(kind, tokens)
    except ValueError as error:
        raise ValueError(f"{error}, or forever") from None


def _spell(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds and not seconds % UNITS[unit]), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"


def _split_at_commas(_: object, tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(word.strip() for token in tokens for word in token.value.split(","))


def _states(kind: object, tokens: Sequence[Token]) -> tuple[State, ...]:
    states = [each.lower().replace("-", "_") for each in _split_at_commas(kind, tokens)]
    for state in states:
        if state not in list(State):
            raise ValueError(f"{state!r} is not a state; use {', '.join(State)}")
    return tuple(map(State, states))


def with_weights(queues: tuple[str, ...]) -> tuple[str, ...] | dict[str, int]:
    """Reads `a=3,b=1`. Once one queue has a weight, those without one have 1."""
    if not any("=" in queue for queue in queues):
        return queues
    weights = {}
    for queue in queues:
        name, weight = queue.rsplit("=", 1) if "=" in queue else (queue, "1")
        if name.strip() in weights:
            raise UsageError(f"--queues has {name.strip()!r} twice; give it one weight")
        try:
            weights[name.strip()] = int(weight)
        except ValueError:
            raise UsageError(f"--queues has {queue!r}; write weights as in a=3,b=1") from None
    return weights


Url = Annotated[
    str | None, option("URL", "The broker's HOST:PORT, or several: a,b. Default: 127.0.0.1:7411.")
]
Target = Annotated[str, Parameter(help="The app, as MODULE:ATTRIBUTE, such as tasks:app.")]
Json = Annotated[bool, option("JSON", "Print one JSON object a line.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], option("LOG_LEVEL", "The least severe log shown.")
]
LogFormat = Annotated[
    Literal["text", "json"], option("LOG_FORMAT", "Readable lines, or one JSON object for each.")
]
# For the commands that run an app. They have no default, so that the app's own set-up can stand.
AppLogLevel = Annotated[
    Literal["debug", "info", "warning", "error"] | None,
    option("LOG_LEVEL", "The least severe log shown, whatever the app sets."),
]
AppLogFormat = Annotated[
    Literal["text", "json"] | None,
    option("LOG_FORMAT", "The format of logs on the console, whatever the app sets."),
]
States = Annotated[
    tuple[State, ...],
    comma_list(
        "STATE",
        "Only these states, such as a,b.",
        converter=_states,
        show_choices=False,
        metavar="STR...",
    ),
]
NameFilter = Annotated[str | None, option("NAME", "Only jobs with this name.")]
QueueFilter = Annotated[str | None, option("QUEUE", "Only jobs in this queue.")]
Queues = Annotated[tuple[str, ...], comma_list("QUEUES", "Only these queues, such as a,b.")]
ServedQueues = Annotated[
    tuple[str, ...], comma_list("QUEUES", "Only these queues: a,b in order, or a=3,b=1 by weight.")
]
Limit = Annotated[int, option("LIMIT", "The most to print. 0 prints all.", validator=Number(gte=0))]
DryRun = Annotated[bool, option("DRY_RUN", "Say what would change, and change nothing.")]
Concurrency = Annotated[
    int, option("CONCURRENCY", "Jobs run at once by each process.", validator=Number(gte=1))
]
Patience = Annotated[float, duration("PATIENCE", "How long to try an absent broker.")]
Schema = Annotated[str, option("SCHEMA", "The PostgreSQL schema, or SQLite table prefix.")]
Grace = Annotated[float, duration("GRACE", "How long running jobs may take to finish at a stop.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Client:
    """The options of every command that asks a broker for something."""

    url: Url = None
    json: Json = False
    patience: Patience = 5

    def connect(self) -> App:
        return App(self.url, patience=self.patience)


DEFAULT_CLIENT = Client()
