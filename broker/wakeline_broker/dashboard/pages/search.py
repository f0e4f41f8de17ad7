"""Finding jobs and failures, and acting on what was found."""

from collections import Counter

from wakeline_broker.access import Permission
from wakeline_broker.contract import FAILED, Job, JobFilter, Span, State
from wakeline_broker.contract.search import ID_LENGTH
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal, invalid
from wakeline_broker.dashboard.extension_api import Action, Page, Submission, Values, Visit
from wakeline_broker.dashboard.operations import Jobs, Outcome
from wakeline_broker.dashboard.pages.arguments import previews
from wakeline_broker.dashboard.pages.fields import PAGE, paged, seconds, whole
from wakeline_broker.dashboard.pages.filters import job_filter, typed_query
from wakeline_broker.dashboard.pages.jobs import verbs_for
from wakeline_broker.dashboard.reads import Reads
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import as_meant, counted


async def search(visit: Visit) -> Values:
    reads, query = visit.reads, typed_query(visit.query)
    filter, start = job_filter(query, reads.now()), whole(visit.query, "from")
    jobs, rest = await _find(reads, filter, Span(high=start or limits.INT63))
    paging = bool(start and not visit.query.get("none_newer"))
    onward = {"from": rest and rest.high, "none_newer": "" if jobs or paging else "yes"}
    totals = None
    if query.keys() <= {"state", "queue"}:
        views = [view for view in await reads.queues() if filter.queue in ("", view.settings.name)]
        totals = sum((view.jobs for view in views), Counter[State]())
    return {
        "query": query,
        "jobs": jobs,
        "later": rest and link("/jobs", **query, **onward),
        "paging": paging,
        "arguments": await previews(visit, jobs),
        "states": list(State),
        "totals": totals,
        "verbs": verbs_for(filter.states or (FAILED if filter.error_group else frozenset(State))),
        "sensitive": visit.viewer.may(Permission.VIEW_SENSITIVE),
    }


async def failures(visit: Visit) -> Values:
    queue = as_meant(visit.query.get("queue", "").strip())
    sensitive = visit.viewer.may(Permission.VIEW_SENSITIVE)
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


async def _find(reads: Reads, filter: JobFilter, span: Span) -> tuple[list[Job], Span | None]:
    if len(filter.id_suffix) < ID_LENGTH:
        found = await reads.jobs(filter, span, PAGE)
        return found.jobs, found.rest
    try:
        job = (await reads.job(filter.id_suffix)).job
    except Refusal as refusal:
        if refusal.cause is not Cause.NOT_FOUND:
            raise
        return [], None
    return [job] if not filter.states or job.state in filter.states else [], None


def _jobs(submission: Submission) -> Jobs:
    form = submission.form
    if not form.get("all"):
        return form.getlist("id")
    filter = job_filter(form, submission.reads.now())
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
