"""Finding jobs and failures, and acting on what was found."""

from collections import Counter
from collections.abc import Mapping

from wakeline_broker.access import Permission
from wakeline_broker.contract import FAILED, JobFilter, Span, State
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid
from wakeline_broker.dashboard.extension_api import Action, Page, Submission, Values, Visit
from wakeline_broker.dashboard.operations import Jobs, Outcome
from wakeline_broker.dashboard.pages.fields import PAGE, paged, seconds, whole
from wakeline_broker.dashboard.pages.jobs import verbs_for
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import counted

_TEXTS = ("queue", "name", "key", "tag", "error", "error_group", "workflow_id")


async def search(visit: Visit) -> Values:
    reads, given = visit.reads, visit.query
    query = {name: given[name] for name in (*_TEXTS, "state", "within") if given.get(name)}
    filter = _filter(query, reads.now())
    if job_id := given.get("job", "").strip().lower():
        jobs, rest = [(await reads.job(job_id)).job], None
    else:
        found = await reads.jobs(filter, Span(high=whole(given, "from") or limits.INT63), PAGE)
        jobs, rest = found.jobs, found.rest
    totals = None
    if query.keys() <= {"state", "queue"}:
        views = [view for view in await reads.queues() if filter.queue in ("", view.settings.name)]
        totals = sum((view.jobs for view in views), Counter[State]())
    return {
        "query": query,
        "jobs": jobs,
        "later": rest and link("/jobs", **query, **{"from": rest.high}),
        "states": list(State),
        "totals": totals,
        "verbs": verbs_for(filter.states or (FAILED if filter.error_group else frozenset(State))),
        "sensitive": visit.viewer.may(Permission.VIEW_SENSITIVE),
    }


async def failures(visit: Visit) -> Values:
    queue, sensitive = visit.query.get("queue", ""), visit.viewer.may(Permission.VIEW_SENSITIVE)
    groups = await visit.reads.error_groups(queue) if sensitive else []
    page = paged(visit, "/failures", "groups", groups, queue=queue)
    return {**page, "queue": queue, "sensitive": sensitive}


async def cancel(submission: Submission) -> str:
    return _report(submission, "Cancelled", await submission.operations.cancel(_jobs(submission)))


async def requeue(submission: Submission) -> str:
    spread = seconds(submission.form, "spread")
    outcome = await submission.operations.requeue(_jobs(submission), spread)
    return _report(submission, "Requeued", outcome)


async def delete(submission: Submission) -> str:
    return _report(submission, "Deleted", await submission.operations.delete(_jobs(submission)))


def _filter(fields: Mapping[str, str], now: float) -> JobFilter:
    state, within = fields.get("state"), seconds(fields, "within")
    if state and state not in list(State):
        raise invalid("state", state, f"one of {', '.join(State)}")
    return JobFilter(
        frozenset([State(state)] if state else []),
        since=max(0.0, now - within) if within else 0.0,
        until=0.0,
        hides_parents=False,
        min_duration=0.0,
        max_duration=0.0,
        now=0.0,
        **{name: fields.get(name, "") for name in _TEXTS},
    )


def _jobs(submission: Submission) -> Jobs:
    form = submission.form
    if not form.get("all"):
        return form.getlist("id")
    filter = _filter(form, submission.reads.now())
    if not (filter.states or filter.error_group):
        raise invalid("state", "", "given, to act on every job that matches")
    return filter


def _report(submission: Submission, verb: str, outcome: Outcome) -> str:
    submission.notify(f"{verb} {counted(outcome.changed, 'job')}.")
    if outcome.unfinished:
        submission.notify("More may match: do it again, or use the command line.")
    if outcome.refusals:
        submission.notify(f"Not all could be: {outcome.refusals[0]}.")
    return submission.form.get("back", "/jobs")


PAGES = [
    Page("/jobs", "jobs.html", search, live=True),
    Page("/failures", "failures.html", failures, live=True),
]
ACTIONS = [
    Action("/jobs/cancel", Permission.CANCEL, cancel),
    Action("/jobs/requeue", Permission.REQUEUE, requeue),
    Action("/jobs/delete", Permission.DELETE, delete),
]
