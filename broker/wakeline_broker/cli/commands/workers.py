"""`wakeline workers`."""

from wakeline_broker.cli.options import DEFAULT_CLIENT, Client
from wakeline_broker.cli.output import print_rows, shorten


def workers(*, client: Client = DEFAULT_CLIENT) -> None:
    """List the live workers."""
    print_rows(
        client.connect().admin.workers(),
        {
            "id": lambda worker: worker.id,
            "leases": lambda worker: worker.leases,
            "concurrency": lambda worker: worker.concurrency,
            "connected": lambda worker: worker.connected_at,
            "queues": lambda worker: worker.queues or "(all)",
            "names": lambda worker: shorten(", ".join(worker.names)),
        },
        json=client.json,
        empty="No worker is connected. Start one with `wakeline worker tasks:app`.",
    )
