"""Shrinks the product's batches, so that a few jobs reach the edges that thousands would."""

import random
from contextlib import ExitStack
from unittest.mock import patch

_SIZES = {
    "wakeline_broker.operations.bulk.BATCH": 2,
    "wakeline_broker.operations.enqueueing.PART": 2,
    "wakeline_broker.rpc.claims._MESSAGE_BYTES": 1,
    "wakeline_broker.rpc.streams._PIPELINE": 1,
    "wakeline_broker.shell.claiming.leasing.CLAIM_BYTES": 3,
    "wakeline_broker.shell.claiming.claim_loop._FEW": 1,
    "wakeline_broker.shell.dependencies._EDGES": 1,
    "wakeline_broker.shell.maintenance.expiry._BATCH": 1,
    "wakeline_broker.shell.observing.feed._BATCH_BYTES": 17_000,
    "wakeline_broker.shell.observing.feed._PAGE": 2,
    "wakeline_broker.shell.writing.group_commit._ITEMS": 1,
    "wakeline_broker.shell.maintenance.retention._JOBS": 4,
    "wakeline_broker.shell.maintenance.retention._LINKS": 1,
    "wakeline_broker.shell.maintenance.retention._TRANSITIONS": 4,
    "wakeline_stores.sql.jobs.enqueue._CHUNK": 1,
    "wakeline_stores.sql.claiming.agenda._BATCH": 3,
    "wakeline_stores.sql.claiming.agenda._REVIEW_AT": 4,
    "wakeline_stores.sqlite.statements.claim._PASSES": 1,
    "wakeline_stores.sqlite.statements.line._FEW": 1,
    "wakeline_stores.sql.jobs.deletion._WORKFLOWS": 1,
    "wakeline_stores.sql.claiming.lanes._FOLD": 2,
    "wakeline_stores.sql.jobs.search._BUDGET": 3,
    "wakeline_stores.sql.jobs.failures._SHORT": 0,
    "wakeline_stores.sql.history.feed._FAILURES": 2,
    "wakeline_broker.shell.maintenance.ticker._BATCH": 1,
}
# These go together, since a broker is overloaded only when all of them are reached.
_INTAKE = {
    "wakeline_broker.rpc.requests.SMALL_BYTES": 0,
    "wakeline_broker.shell.writing.intake._KEEPS": (400, 400, 400),
    "wakeline_broker.shell.writing.intake._READS": 1,
    "wakeline_broker.shell.writing.intake._SERVES": (1, 1, 1),
}


def squeeze(stack: ExitStack, seed: int) -> None:
    rng = random.Random(f"squeezes {seed}")
    share = rng.choice((0, 0.5))
    for name, size in _SIZES.items():
        if rng.random() < share:
            stack.enter_context(patch(name, size))
    if rng.random() < 0.25:
        wait = {
            "wakeline_broker.shell.writing.intake._LONGEST_WAIT": rng.choice((0.005, 0.005, 1.0))
        }
        for name, bound in (_INTAKE | wait).items():
            stack.enter_context(patch(name, bound))
