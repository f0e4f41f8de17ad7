"""Workers, schedules and observers."""

from datetime import UTC, datetime
from functools import partial

from wakeline_broker.access import Permission
from wakeline_broker.dashboard.extension_api import Action, Page, Submission, Values, Visit
from wakeline_broker.dashboard.operations import ScheduleVerb
from wakeline_broker.dashboard.pages.fields import PAGE, paged, whole
from wakeline_broker.dashboard.pages.filters import instant
from wakeline_broker.dashboard.rendering import link
from wakeline_broker.dashboard.wording import counted

_DONE: dict[ScheduleVerb, str] = {
    "trigger": "Enqueued a job for",
    "pause": "Paused",
    "resume": "Resumed",
    "remove": "Removed",
}


async def workers(visit: Visit) -> Values:
    return paged(visit, "/workers", "workers", await visit.reads.workers())


async def schedules(visit: Visit) -> Values:
    views = await visit.reads.schedules()
    start = whole(visit.query, "start") or 0
    runs = await visit.reads.latest_runs([view.schedule for view in views[start : start + PAGE]])
    return {**paged(visit, "/schedules", "schedules", views), "runs": runs}


async def observers(visit: Visit) -> Values:
    head, views = await visit.reads.feed_head(), await visit.reads.observers()
    return {**paged(visit, "/observers", "observers", views), "head": head}


async def dead_deliveries(visit: Visit) -> Values:
    observer, after = visit.query.get("observer", ""), whole(visit.query, "after") or 0
    seen = datetime.fromtimestamp(visit.reads.now(), UTC).isoformat()
    deliveries = await visit.reads.dead_deliveries(observer, after, PAGE + 1)
    later = ""
    if len(deliveries) > PAGE:
        after = deliveries[PAGE - 1].transition.position
        later = link("/observers/dead-deliveries", observer=observer, after=after)
    return {"observer": observer, "deliveries": deliveries[:PAGE], "later": later, "seen": seen}


async def change_schedule(verb: ScheduleVerb, submission: Submission) -> str:
    await submission.operations.change_schedule(name := submission.form.get("schedule", ""), verb)
    submission.notify(f"{_DONE[verb]} the schedule {name}.")
    return "/schedules"


async def replay(submission: Submission) -> str:
    form = submission.form
    name, position = form.get("observer", ""), whole(form, "position")
    seen = instant("seen", form.get("seen", ""), submission.reads.now())
    count = await submission.operations.replay(name, position, failed_by=seen)
    submission.notify(f"Replaying {counted(count, 'dead delivery', 'dead deliveries')}.")
    return form.get("back", "/observers")


async def retry(submission: Submission) -> str:
    await submission.operations.retry_observer(name := submission.form.get("observer", ""))
    submission.notify(f"The observer {name} tries again now.")
    return "/observers"


async def reset(submission: Submission) -> str:
    form = submission.form
    await submission.operations.skip_to_now(name := form.get("observer", ""), whole(form, "head"))
    submission.notify(f"The observer {name} goes on from now.")
    return "/observers"


async def remove(submission: Submission) -> str:
    await submission.operations.remove_observer(name := submission.form.get("observer", ""))
    submission.notify(f"Removed the observer {name}.")
    return "/observers"


PAGES = [
    Page("/workers", "workers.html", workers, live=True),
    Page("/schedules", "schedules.html", schedules, live=True),
    Page("/observers", "observers.html", observers, live=True),
    Page("/observers/dead-deliveries", "dead_deliveries.html", dead_deliveries, live=True),
]
ACTIONS = [
    *(
        Action(f"/schedules/{verb}", Permission.MANAGE_SCHEDULES, partial(change_schedule, verb))
        for verb in _DONE
    ),
    Action("/observers/replay", Permission.MANAGE_OBSERVERS, replay),
    Action("/observers/retry", Permission.MANAGE_OBSERVERS, retry),
    Action("/observers/reset", Permission.MANAGE_OBSERVERS, reset),
    Action("/observers/remove", Permission.MANAGE_OBSERVERS, remove),
]
