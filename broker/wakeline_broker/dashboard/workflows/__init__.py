"""The workflow pages. They are an extension, and use nothing that a third party's could not."""

from pathlib import Path

from wakeline_broker.contract import FAILED
from wakeline_broker.dashboard import (
    Action,
    Extension,
    NavEntry,
    Page,
    Permission,
    Submission,
    Values,
    Visit,
)
from wakeline_broker.dashboard.workflows.steps import draw, steps_that_matter

_PAGE = 50


async def workflows(visit: Visit) -> Values | None:
    name, state = visit.query.get("name", "").strip(), visit.query.get("state", "")
    before = visit.query.get("before", "9" * 18)
    if not (before.isdecimal() and len(before) <= 18):
        return None
    found = await visit.reads.workflows("", int(before), _PAGE, name_contains=name, status=state)
    return {"name": name, "state": state, "workflows": found.workflows, "before": found.before}


async def workflow(visit: Visit) -> Values:
    reads, whole = visit.reads, visit.query.get("graph") == "whole"
    workflow, status = await reads.workflow(visit.path["id"])
    steps = await steps_that_matter(reads, workflow)
    return {
        "workflow": workflow,
        "status": status,
        "steps": steps,
        "failed": sum(workflow.steps.get(state, 0) for state in FAILED),
        # A parent outside the workflow failed, or a retry was cut short.
        "stranded": any(step.failure and step.parents_left for step in steps[:1]),
        "whole": whole,
        "graph": await draw(reads, workflow, steps, whole),
    }


async def cancel(submission: Submission) -> str:
    steps = await submission.operations.cancel_workflow(submission.path["id"])
    submission.notify(f"Cancelled {steps:,} of its steps.")
    submission.notify("Any that were running are only asked to stop, and may still finish.")
    return f"/workflows/{submission.path['id']}"


async def retry(submission: Submission) -> str:
    steps = await submission.operations.retry_workflow(submission.path["id"])
    submission.notify(f"Requeued {steps:,} of its steps.")
    return f"/workflows/{submission.path['id']}"


EXTENSION = Extension(
    navigation=[NavEntry("Workflows", "/workflows", after="Failures")],
    pages=[
        Page("/workflows", "workflows.html", workflows, live=True),
        Page("/workflows/{id}", "workflow.html", workflow, live=True),
    ],
    actions=[
        Action("/workflows/{id}/cancel", Permission.CANCEL, cancel),
        Action("/workflows/{id}/retry", Permission.REQUEUE, retry),
    ],
    templates=Path(__file__).parent / "templates",
)
