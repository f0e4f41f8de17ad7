"""`wakeline audit`."""

from wakeline_broker.cli.options import DEFAULT_CLIENT, Client, Limit
from wakeline_broker.cli.output import at_most, print_rows


def audit(*, limit: Limit = 50, client: Client = DEFAULT_CLIENT) -> None:
    """List the operators' actions, newest first."""
    with at_most(limit, client.connect().admin.audit()) as records:
        print_rows(
            records,
            {
                "time": lambda record: record.time,
                "actor": lambda record: record.actor,
                "action": lambda record: record.action,
                "count": lambda record: record.count,
                "target": lambda record: record.target,
                "detail": lambda record: record.detail,
            },
            json=client.json,
            empty="No operator has acted yet.",
        )
