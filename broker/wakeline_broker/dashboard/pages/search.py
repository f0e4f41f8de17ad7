"""Finding jobs and failures."""

from collections import Counter

from wakeline_broker.access import Permission
from wakeline_broker.contract import FAILED, Job, JobFilter, Span, State
from wakeline_broker.contract.search import ID_LENGTH
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.dashboard.extension_api import Page, Values, Visit
from wakeline_broker.dashboard.mistakes import beside_form
from wakeline_broker.dashboard.pages.arguments import previews
from wakeline_broker.dashboard.pages.fields import PAGE, paged, whole
from wakeline_broker.dashboard.pages.filters import job_filter, typed_query
from wakeline_broker.dashboard.pages.jobs import verbs_for
from wakeline_broker.dashboard.reads import Reads
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import as_meant


async def search(visit: Visit) -> Values:
    reads, query = visit.reads, typed_query(visit.query)
    sensitive = visit.viewer.may(Permission.VIEW_SENSITIVE)
    form = {"query": query, "states": list(State), "totals": None, "sensitive": sensitive}
    with beside_form(form):
        filter, start = job_filter(query, reads.now()), whole(visit.query, "from")
        jobs, rest = await _find(reads, filter, Span(high=start or limits.INT63))
    paging = bool(start and not visit.query.get("none_newer"))
    onward = {"from": rest and rest.high, "none_newer": "" if jobs or paging else "yes"}
    totals = None
    if query.keys() <= {"state", "queue"}:
        views = [view for view in await reads.queues() if filter.queue in ("", view.settings.name)]
        totals = sum((view.jobs for view in views), Counter[State]())
    return {
        **form,
        "jobs": jobs,
        "later": rest and link("/jobs", **query, **onward),
        "paging": paging,
        "arguments": await previews(visit, jobs),
        "totals": totals,
        "verbs": verbs_for(filter.states or (FAILED if filter.error_group else frozenset(State))),
    }


async def failures(visit: Visit) -> Values:
    queue = as_meant(visit.query.get("queue", "").strip())
    sensitive = visit.viewer.may(Permission.VIEW_SENSITIVE)
    groups = await visit.reads.error_groups(queue) if sensitive else []
    page = paged(visit, "/failures", "groups", groups, queue=queue)
    return {**page, "queue": queue, "sensitive": sensitive}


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


PAGES = [
    Page("/jobs", "jobs.html", search, live=True),
    Page("/failures", "failures.html", failures, live=True),
]
