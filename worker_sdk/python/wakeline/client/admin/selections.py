"""Cancels, requeues and deletes any number of jobs, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, Unpack
from uuid import UUID

from wakeline.client.admin.base import AdminBase
from wakeline.client.jobs.filters import Filter, check_filter, explaining_old_brokers
from wakeline.errors import Refused, to_seconds
from wakeline.limits import check_instant, check_keys
from wakeline.transport.procedures import Procedure
from wakeline.transport.rpc import Method
from wakeline.v1 import admin_pb2 as pb

_Request = TypeVar("_Request", pb.CancelJobsRequest, pb.RequeueJobsRequest, pb.DeleteJobsRequest)

_IDS_PER_CALL = 1_000


@dataclass(frozen=True, slots=True)
class BulkResult:
    """How many selected jobs were changed, and how many could not be.

    For a selection by ids, `refusals` says why, by job id. `asked_to_stop` counts the changed
    jobs that were running, and so may still succeed. A dry run gives `as_of`, the broker's time
    when it began. Pass that to the action to spare the jobs that match only later.
    """

    changed: int = 0
    skipped: int = 0
    refusals: dict[str, str] = field(default_factory=dict)
    asked_to_stop: int = 0
    as_of: datetime | None = field(default=None, compare=False)


class Selection(Filter, total=False):
    """A filter, or `all=True`. `on_progress` gets the running total after each batch."""

    all: bool
    dry_run: bool
    as_of: datetime | None
    on_progress: Callable[[BulkResult], object] | None


def cancel(
    admin: AdminBase, ids: Iterable[str | UUID] | None = None, **selection: Unpack[Selection]
) -> Procedure[BulkResult]:
    """Cancels waiting jobs, and asks running ones to stop."""
    return _act(admin, lambda s: s.admin.CancelJobs, pb.CancelJobsRequest(), ids, selection)


def requeue(
    admin: AdminBase,
    ids: Iterable[str | UUID] | None = None,
    *,
    spread: float | timedelta = 0,
    **selection: Unpack[Selection],
) -> Procedure[BulkResult]:
    """Runs dead-lettered, quarantined or cancelled jobs again, at random times within `spread`."""
    seconds = to_seconds("spread", spread)
    return _act(
        admin,
        lambda s: s.admin.RequeueJobs,
        pb.RequeueJobsRequest(spread_seconds=seconds),
        ids,
        selection,
    )


def delete(
    admin: AdminBase, ids: Iterable[str | UUID] | None = None, **selection: Unpack[Selection]
) -> Procedure[BulkResult]:
    """Deletes terminal jobs, except steps of a workflow and parents of unfinished jobs."""
    return _act(admin, lambda s: s.admin.DeleteJobs, pb.DeleteJobsRequest(), ids, selection)


def _act(
    admin: AdminBase,
    method: Method[_Request, Any],
    request: _Request,
    ids: Iterable[str | UUID] | None,
    selection: Selection,
) -> Procedure[BulkResult]:
    everything = selection.pop("all", False)
    dry_run = selection.pop("dry_run", False)
    as_of = selection.pop("as_of", None)
    on_progress = selection.pop("on_progress", None)
    total = BulkResult()
    for batch in _batches(ids, selection, everything):
        batch.dry_run = dry_run
        batch.as_of = 0 if as_of is None else check_instant("as_of", as_of)
        while True:
            request.selection.CopyFrom(batch)
            with explaining_old_brokers():
                response = yield from admin.app.connection.rpc(method, request, action=not dry_run)
            outcome: pb.BatchOutcome = response.outcome
            total.refusals.update((job, why.message) for job, why in outcome.refusals.items())
            began = datetime.fromtimestamp(outcome.as_of, UTC) if outcome.as_of else None
            total = BulkResult(
                total.changed + outcome.changed,
                total.skipped + outcome.skipped,
                total.refusals,
                total.asked_to_stop + outcome.asked_to_stop,
                total.as_of or began,
            )
            if on_progress:
                on_progress(total)
            if not outcome.next_cursor:
                break
            batch.cursor = outcome.next_cursor
    return total


def _batches(
    ids: Iterable[str | UUID] | None, wanted: Filter, everything: bool
) -> Iterator[pb.Selection]:
    checked = check_filter(wanted)
    ways = (ids is not None) + bool(checked.ListFields()) + bool(everything)
    if ways != 1:
        fault = "jobs are selected in several ways" if ways else "no jobs are selected"
        raise Refused(f"{fault}; give one of ids, a filter or all=True", field="selection")
    if ids is None:
        yield pb.Selection(filter=checked)
        return
    distinct = list(dict.fromkeys(check_keys("ids", ids)))
    for start in range(0, len(distinct), _IDS_PER_CALL):
        yield pb.Selection(ids=pb.JobIds(ids=distinct[start : start + _IDS_PER_CALL]))
