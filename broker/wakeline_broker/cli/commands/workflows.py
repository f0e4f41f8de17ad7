"""`wakeline workflows`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Annotated

from cyclopts import App, Parameter

from wakeline import JobStatus, State, WorkflowStatus
from wakeline.records.jobs import check_states
from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, Limit, States, option
from wakeline_broker.cli.output import console, print_json, print_rows, shorten
from wakeline_broker.cli.terminal import say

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


@dataclass(frozen=True)
class _Shown(WorkflowStatus):
    steps: tuple[JobStatus, ...]


@workflows.command(name="list")
def list_workflows(
    *,
    name: Annotated[str | None, option("NAME", "Only workflows with this name.")] = None,
    limit: Limit = 50,
    client: Client = DEFAULT_CLIENT,
) -> None:
    """List workflows, newest first."""
    found = iter(client.connect().admin.workflows(name=name))
    print_rows(
        islice(found, limit or None), _COLUMNS, json=client.json, empty="No workflows match."
    )
    if next(found, None):
        say(f"These are the newest {limit:,}; --limit 0 prints all.")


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
    found = iter(handle.steps(states=check_states(state)))
    steps = tuple(islice(found, limit or None))
    if client.json:
        print_json(_Shown(**asdict(status), steps=steps))
    else:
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
    if next(found, None):
        say(f"These are the first {limit:,} steps; --limit 0 prints all.")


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
    if client.json:
        print_json({"id": workflow_id})
    else:
        print(f"{workflow_id} is deleted")


def _report(changed: int, outcome: str, *, json: bool) -> None:
    if json:
        print_json({"changed": changed})
    else:
        print(f"{changed:,} {'step was' if changed == 1 else 'steps were'} {outcome}")
