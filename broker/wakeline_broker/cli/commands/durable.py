"""`wakeline jobs signal` and `stream`, and what `show` prints of a durable job."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from cyclopts import Parameter
from cyclopts.validators import Number

from wakeline import AccessDenied, App, JournalEntry, Refused, SentSignal, SubjobStatus
from wakeline.escaping import escape_json
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, option
from wakeline_broker.cli.output import (
    at_most,
    console,
    local_time,
    preview,
    print_done,
    print_json,
    print_rows,
    shorten,
)
from wakeline_broker.cli.terminal import UsageError, log_to_stderr, say

JobId = Annotated[str, Parameter(help="The job's id.")]


def signal(
    job_id: JobId,
    name: Annotated[str, Parameter(help="The name by which the job receives it.")],
    value: Annotated[
        str, Parameter(name="JSON", help="Its value.", allow_leading_hyphen=True)
    ] = "null",
    /,
    *,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Send a job a signal, which is kept until the job receives it."""
    try:
        decoded = msgspec.json.decode(value.encode())
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        examples = """'"yes"', 7 or '{"by": "ana"}'"""
        raise UsageError(f"the value is not JSON: {error}; write such as {examples}") from None
    client.connect().handle(job_id).send_signal(name, decoded)
    message = f"Sent the signal {name!r} to job {job_id}."
    print_done(message, {"job_id": job_id, "name": name}, json=client.json)


def stream(
    job_id: JobId,
    /,
    *,
    start: Annotated[
        int,
        option(
            "STREAM_FROM", "The first position to print.", name="--from", validator=Number(gte=1)
        ),
    ] = 1,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Print a job's live output, one JSON value on a line, until it ends. Fail if the job does."""
    log_to_stderr("warning")
    for item in client.connect().handle(job_id).stream(after=start - 1):
        if client.json:
            print_json(item)
            continue
        if item.restarted:
            say("The job has restarted, so items may now come again.")
        print(escape_json(msgspec.json.encode(item.value).decode()), flush=True)


@dataclass
class Recorded:
    """The first of a job's entries, signals and subjobs, the last by their entry's name."""

    journal: tuple[JournalEntry, ...] = ()
    signals: tuple[SentSignal, ...] = ()
    subjobs: list[tuple[str, SubjobStatus]] = field(default_factory=list)


def read_recorded(app: App, job_id: str, limit: int) -> Recorded:
    """Empty for a token that may only enqueue, and where the broker or its store keeps none."""
    found = Recorded()

    def subjobs() -> Iterator[tuple[str, SubjobStatus]]:
        for entry in found.journal:
            if entry.subjob_count:
                yield from ((entry.name, each) for each in app.admin.subjobs(job_id, entry.name))

    try:
        with at_most(limit, app.admin.journal(job_id), "first {} entries") as entries:
            found.journal = tuple(entries)
    except (AccessDenied, Refused):
        return found
    with at_most(limit, app.admin.signals(job_id), "first {} signals") as signals:
        found.signals = tuple(signals)
    with at_most(limit, subjobs(), "first {} subjobs") as owned:
        found.subjobs = list(owned)
    return found


def print_recorded(recorded: Recorded) -> None:
    if recorded.journal:
        console().print()
        print_rows(
            recorded.journal,
            {
                "entry": lambda entry: entry.name,
                "kind": lambda entry: entry.kind,
                "state": lambda entry: entry.state,
                "attempt": lambda entry: entry.attempt,
                "started": lambda entry: entry.started_at,
                "detail": _detail,
            },
            json=False,
            empty="",
        )
    if recorded.signals:
        console().print()
        print_rows(
            recorded.signals,
            {
                "signal": lambda sent: sent.name,
                "sent": lambda sent: sent.sent_at,
                "value": lambda sent: _value(sent.value),
                "state": _fate,
            },
            json=False,
            empty="",
        )
    if recorded.subjobs:
        console().print()
        print_rows(
            recorded.subjobs,
            {
                "subjob": lambda row: row[1].job_id,
                "entry": lambda row: row[0],
                "name": lambda row: row[1].name,
                "state": lambda row: row[1].state,
                "result": lambda row: shorten(row[1].failure) or _value(row[1].output),
            },
            json=False,
            empty="",
        )


def _detail(entry: JournalEntry) -> str:
    if entry.kind == "gather":
        return f"{entry.subjob_count - entry.subjobs_left:,} of {entry.subjob_count:,} ended"
    if entry.until and (entry.state == "waiting" or entry.kind == "sleep"):
        return f"until {local_time(entry.until)}"
    return shorten(entry.failure) or _value(entry.value)


def _fate(sent: SentSignal) -> str:
    if sent.set_aside:
        return f"SET ASIDE: {shorten(sent.set_aside, 200)}"
    return "received" if sent.received_at else "not received"


def _value(value: object) -> str:
    return "" if value is None else preview(value, 60)
