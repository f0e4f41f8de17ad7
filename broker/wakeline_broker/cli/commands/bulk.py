"""`wakeline jobs cancel`, `requeue` and `delete`.

Only the command line selects jobs or confirms a deletion. A filter's variable is refused and not
ignored, since `jobs list` obeys it and would have shown fewer jobs than the action reaches.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

from cyclopts import ArgumentCollection, Group, Parameter
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from wakeline import BulkResult
from wakeline_broker.cli.filters import NO_FILTERS, Filters
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, DryRun, duration
from wakeline_broker.cli.output import counted, print_json
from wakeline_broker.cli.terminal import CommandError, UsageError, say

Action = Callable[..., BulkResult]

_PAST = {"cancel": "Cancelled", "requeue": "Requeued", "delete": "Deleted"}
_WHY_SKIPPED = {
    "cancel": "only unfinished jobs can be cancelled",
    "requeue": "only dead-lettered, quarantined and cancelled jobs can be requeued",
    "delete": "unfinished jobs, their parents and the steps of workflows are kept",
}


def _check_selection(arguments: ArgumentCollection) -> None:
    given = [argument for argument in arguments if argument.tokens]
    typed = {argument.name for argument in given if argument.tokens[0].source != "env"}
    by_ids = any(not name.startswith("--") for name in typed)
    if len(typed) > 1 and (by_ids or "--all" in typed):
        raise UsageError("jobs are selected in several ways; give one of ids, filters or --all")
    for argument in given:
        if argument.name not in typed and not by_ids:
            raise UsageError(
                f"{argument.tokens[0].keyword} is set, but only the command line selects the jobs "
                f"for this action; pass {argument.name}, or unset it"
            )


_SELECTION = Group("Selection", validator=_check_selection)
Ids = Annotated[
    list[str] | None, Parameter(help="The jobs' ids.", json_list=False, group=_SELECTION)
]
Matching = Annotated[Filters, Parameter(group=_SELECTION)]
All = Annotated[bool, Parameter(help="Every job, without a filter.", group=_SELECTION)]


def cancel(
    ids: Ids = None,
    /,
    *,
    filters: Matching = NO_FILTERS,
    all: All = False,
    dry_run: DryRun = False,
    client: Client = DEFAULT_CLIENT,
) -> int:
    """Cancel waiting jobs, and ask running ones to stop."""
    action = _select(client.connect().admin.cancel, ids, filters, all)
    return _perform("cancel", action, dry_run=dry_run, json=client.json)


def requeue(
    ids: Ids = None,
    /,
    *,
    filters: Matching = NO_FILTERS,
    all: All = False,
    spread: Annotated[float, duration("SPREAD", "Start them at random times within this.")] = 0,
    dry_run: DryRun = False,
    client: Client = DEFAULT_CLIENT,
) -> int:
    """Run dead-lettered, quarantined or cancelled jobs again."""
    action = _select(partial(client.connect().admin.requeue, spread=spread), ids, filters, all)
    return _perform("requeue", action, dry_run=dry_run, json=client.json)


def delete(
    ids: Ids = None,
    /,
    *,
    filters: Matching = NO_FILTERS,
    all: All = False,
    yes: Annotated[bool, Parameter(help="Do not ask first.")] = False,
    dry_run: DryRun = False,
    client: Client = DEFAULT_CLIENT,
) -> int:
    """Delete jobs that have ended."""
    app = client.connect()
    action = _select(app.admin.delete, ids, filters, all)
    if ids or yes or dry_run:
        return _perform("delete", action, dry_run=dry_run, json=client.json)
    if not sys.stdin.isatty():
        raise CommandError("a bulk delete must be confirmed; pass --yes, or count with --dry-run")
    count = action(dry_run=True)
    if not count.changed:
        return _report("delete", count, dry_run=False, json=client.json)
    if not count.as_of:
        raise CommandError(
            "this broker cannot spare jobs that end later; upgrade it, or pass --yes"
        )
    action = partial(action, as_of=count.as_of)
    say(f"Delete {counted(count.changed, 'job')} at {app.url} for good? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("not confirmed; nothing was deleted")
    return _perform("delete", action, dry_run=False, json=client.json, total=count.changed)


def _select(action: Action, ids: list[str] | None, filters: Filters, everything: bool) -> Action:
    if ids:
        return partial(action, ids)
    if filters == NO_FILTERS and not everything:
        raise UsageError("no jobs are selected; give ids, a filter such as --queue, or --all")
    return partial(action, all=everything, **filters.keywords())


def _perform(
    verb: str, action: Action, *, dry_run: bool, json: bool, total: int | None = None
) -> int:
    if dry_run:
        result = action(dry_run=True)
    else:
        if total is None and sys.stderr.isatty():
            total = action(dry_run=True).changed
        with _progress(verb, total) as on_progress:
            result = action(on_progress=on_progress)
    return _report(verb, result, dry_run=dry_run, json=json)


def _report(verb: str, result: BulkResult, *, dry_run: bool, json: bool) -> int:
    if json:
        print_json(result)
    else:
        running = result.asked_to_stop
        if result.changed > running or not running:
            jobs = counted(result.changed - running, "job")
            print(f"{f'Would {verb}' if dry_run else _PAST[verb]} {jobs}.")
        if running:
            print(
                f"{'Would ask' if dry_run else 'Asked'} {counted(running, 'running job')} to stop."
            )
    for job_id, refusal in result.refusals.items():
        say(f"error: {refusal}" if job_id in refusal else f"error: {job_id}: {refusal}")
    if result.skipped and not result.refusals:
        say(f"Skipped {counted(result.skipped, 'job')}: {_WHY_SKIPPED[verb]}.")
    return int(bool(result.refusals))


@contextlib.contextmanager
def _progress(verb: str, total: int | None) -> Iterator[Callable[[BulkResult], None]]:
    """Draws a bar on a terminal. If the action breaks off, says how far it came."""
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task(_PAST[verb], total=total)
    try:
        with bar:
            yield lambda result: bar.update(task, completed=result.changed)
    except BaseException:
        if done := int(bar.tasks[0].completed):
            say(f"{_PAST[verb]} at least {counted(done, 'job')}; run it again for the rest.")
        raise
