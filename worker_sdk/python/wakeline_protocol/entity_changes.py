"""How the broker and the outbox know a change of an entity, which a newer one makes stale."""

import re

JOB_SUFFIX = ".changed"
SUPERSEDED = "a newer change of its entity exists, so this one would bring back an older state"


def is_change(type: str, key: str) -> bool:
    """For a job's name or an envelope's type, such as `order.changed` with the key `order/17`."""
    entity_type, _, kind = type.rpartition(".")
    if kind not in ("changed", "insert", "update", "delete"):
        return False
    # A key that would be too long is hashed.
    return key.startswith(f"{entity_type}/") or bool(re.fullmatch(r"[0-9a-f]{64}", key))


def is_change_job(name: str, key: str, workflow_id: str) -> bool:
    return name.endswith(JOB_SUFFIX) and is_change(name, key) and not workflow_id
