"""`wakeline workflows`."""

from collections.abc import Callable
from typing import Annotated, Literal

from cyclopts import App, Parameter

from wakeline import State, WorkflowStatus
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, Limit, States, option
from wakeline_broker.cli.output import (
    at_most,
    console,
    counted,
    print_done,
    print_json,
    print_rows,
    shorten,
)

workflows = App(name="workflows", help="List, show, cancel, retry and delete workflows.")

WorkflowId = Annotated[str, Parameter(help="The workflow's id.")]

_COLUMNS: dict[str, Callable[[WorkflowStatus], object]] = {
    "id": lambda flow: flow.id,
    "name": lambda flow: flow.name,
    "state": lambda flow: flow.state,
    "steps": lambda flow: sum(flow.counts.values()),
    "succeeded": lambda flow: flow.counts[State.SUCCEEDED],
    "failed": lambda flow: flow.counts[State.DEAD_LETTERED] + flow.counts[State.QUARANTINED],
    "cancelled": lambda flow: flow.counts[State.CANCELLED],
    "enqueued": lambda flow: flow.enqueued_at,
    "ended": lambda flow: flow.ended_at,
}


@workflows.command(name="list")
def list_workflows(
    *,
    name: Annotated[str | None, option("NAME", "Only workflows with this name.")] = None,
    name_contains: Annotated[
        str | None, option("NAME_CONTAINS", "Only workflows with this in their name.")
    ] = None,
    state: Annotated[
        Literal["running", "succeeded", "failed", "cancelled"] | None,
        option("WORKFLOW_STATE", "Only workflows in this state."),
    ] = None,
    limit: Limit = 50,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """List workflows, newest first."""
    listing = client.connect().admin.workflows(name=name, name_contains=name_contains, state=state)
    with at_most(limit, listing, "newest {}") as found:
        print_rows(found, _COLUMNS, json=client.json, empty="No workflows match.")


workflows.default(list_workflows)


@workflows.command
def show(
    workflow_id: WorkflowId,
    /,
    *,
    state: States = (),
    limit: Limit = 50,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """Show a workflow and its steps."""
    handle = client.connect().workflow_handle(workflow_id)
    status = handle.status()
    with at_most(limit, handle.steps(states=state), "first {} steps") as found:
        steps = tuple(found)
        if client.json:
            print_json(status, steps=steps)
            return
        print_rows([status], _COLUMNS, json=False, empty="")
        console().print()
        print_rows(
            steps,
            {
                "id": lambda job: job.id,
                "step": lambda job: job.origin.step,
                "name": lambda job: job.name,
                "state": lambda job: job.state,
                "attempt": lambda job: job.attempt,
                "failure": lambda job: shorten(job.failure),
            },
            json=False,
            empty="No steps match.",
        )


@workflows.command
def cancel(workflow_id: WorkflowId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Cancel a workflow's waiting steps, and ask its running ones to stop."""
    changed = client.connect().workflow_handle(workflow_id).cancel()
    _report(changed, "cancelled or asked to stop", json=client.json)


@workflows.command
def retry(workflow_id: WorkflowId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Requeue a workflow's failed steps, and those cancelled because of them."""
    _report(client.connect().workflow_handle(workflow_id).retry(), "requeued", json=client.json)


@workflows.command
def delete(workflow_id: WorkflowId, /, *, client: Client = DEFAULT_CLIENT) -> None:
    """Delete a workflow that has ended, with its steps."""
    client.connect().workflow_handle(workflow_id).delete()
    print_done(f"{workflow_id} is deleted", {"id": workflow_id}, json=client.json)


def _report(changed: int, outcome: str, *, json: bool) -> None:
    steps = counted(changed, "step was", "steps were")
    print_done(f"{steps} {outcome}", {"changed": changed}, json=json)
