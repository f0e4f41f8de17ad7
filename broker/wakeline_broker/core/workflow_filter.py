"""Which workflows a search is for."""

from typing import NamedTuple

from wakeline_broker.contract import Workflow
from wakeline_broker.core import graphs, limits
from wakeline_broker.core.refusal import invalid


class WorkflowFilter(NamedTuple):
    """An empty field matches every workflow."""

    name: str = ""
    name_contains: str = ""
    status: str = ""

    def check(self) -> None:
        limits.label("name", self.name)
        limits.label("name_contains", self.name_contains)
        if self.status and self.status not in graphs.STATUSES:
            raise invalid("status", self.status, f"one of {', '.join(graphs.STATUSES)}")

    def matches(self, workflow: Workflow) -> bool:
        return (
            self.name in ("", workflow.name)
            and self.name_contains.lower() in workflow.name.lower()
            and self.status in ("", graphs.status(workflow))
        )
