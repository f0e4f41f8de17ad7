"""The audit log."""

from wakeline_broker.contract import Audit, AuditFilter
from wakeline_broker.core import limits
from wakeline_broker.dashboard.extension_api import Page, Values, Visit
from wakeline_broker.dashboard.mistakes import beside_form
from wakeline_broker.dashboard.pages.fields import PAGE, whole
from wakeline_broker.dashboard.pages.filters import instant
from wakeline_broker.dashboard.rendering import link

_FIELDS = ("actor", "action", "target", "since", "until")
_VERBS = {
    "jobs": "cancel delete requeue",
    "observer": "remove replay reset retry",
    "queue": "limit pause resume",
    "schedule": "pause remove resume trigger",
    "store": "rewound",
    "workflow": "cancel delete retry",
}
_ACTIONS = [f"{kind}.{verb}" for kind, verbs in _VERBS.items() for verb in verbs.split()]


async def audit(visit: Visit) -> Values:
    query, now = {name: visit.query.get(name, "").strip() for name in _FIELDS}, visit.reads.now()
    form = {"query": query, "actions": _ACTIONS}
    with beside_form(form):
        since, until = (instant(name, query[name], now) for name in ("since", "until"))
        filter = AuditFilter(query["actor"], query["action"], query["target"], since, until)
        before = whole(visit.query, "before") or limits.INT63
        records = await visit.reads.audit(before, PAGE + 1, filter)
    return {
        "records": [(record, _targets(record, filter.target)) for record in records[:PAGE]],
        "later": link("/audit", **query, before=records[PAGE - 1].seq) if records[PAGE:] else "",
        **form,
    }


def _targets(record: Audit, sought: str) -> list[tuple[str, str]]:
    """Each thing that the record names, with the path of its page if it can still have one."""
    kind, _, verb = record.action.partition(".")
    names = sorted(record.named(), key=lambda name: name != sought)
    return [(name, "" if verb in ("delete", "remove") else _path(kind, name)) for name in names]


def _path(kind: str, name: str) -> str:
    match kind:
        case "jobs":
            return f"/jobs/{name}"
        case "workflow":
            return f"/workflows/{name}"
        case "queue":
            return link("/queues/settings", queue=name)
        case "schedule":
            return link("/jobs", schedule_id=name)
        case "observer":
            return link("/observers/dead-deliveries", observer=name)
    return ""


PAGES = [Page("/audit", "audit.html", audit, live=True)]
