"""Jobs in bulk for a store, and the kinds of backlog that must not slow a claim."""

import uuid

from wakeline_broker.contract import Declaration, NewJob
from wakeline_stores.conformance.moves import NOW, RETRY

MANY_NAMES = tuple(Declaration(f"job{n or ''}", RETRY) for n in range(300))


def jobs(count, **fields):
    fields = {"name": "job", "queue": "main", "due_at": NOW} | fields
    return [NewJob(str(uuid.uuid4()), **fields) for _ in range(count)]


OBSTACLES = {
    "name": lambda count: jobs(count, name="other"),
    "queue": lambda count: jobs(count, queue="other"),
    "not due": lambda count: jobs(count, due_at=NOW + 60, priority=5),
    "full key": lambda count: jobs(count, key="full"),
    "many keys": lambda count: [jobs(1, key=str(n), due_at=NOW + 60)[0] for n in range(count)],
    "priorities": lambda count: [
        jobs(1, priority=n % 2000 - 1000, due_at=NOW + 60)[0] for n in range(count)
    ],
    "name, at many priorities": lambda count: [
        jobs(1, name="other", priority=n % 1000)[0] for n in range(count)
    ],
    "backlog": lambda count: jobs(count, priority=-1),
}
