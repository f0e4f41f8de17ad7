"""The parents that a job waits for, as an enqueue names them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias
from uuid import UUID

from wakeline.client.jobs.handle import Handle
from wakeline.errors import Refused
from wakeline.limits import too_large

Parents: TypeAlias = Handle[Any] | str | UUID | Iterable[Handle[Any] | str | UUID]

MAX_PARENTS = 100_000
# gRPC's limit on a message, less room for what surrounds one job.
_MAX_JOB_BYTES = 4 * 1024 * 1024 - 1024

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def parent_ids(field: str, parents: Parents) -> tuple[str, ...]:
    """Keeps the order, and names each parent once."""
    if isinstance(parents, str) or not isinstance(parents, Iterable):
        return (_id_of(field, parents),)
    return tuple(dict.fromkeys(_id_of(field, parent) for parent in parents))


def count_parents(fields: Mapping[str, Sequence[str]]) -> int:
    count = len(fields.get("after", ())) + len(fields.get("after_end", ()))
    if count > MAX_PARENTS:
        raise too_large("after", count, MAX_PARENTS, "fan in through two levels", unit="parents")
    return count


def check_job_size(size: int) -> None:
    """A payload and a list of parents can each be within its limit, and too much together."""
    if size > _MAX_JOB_BYTES:
        remedy = "shorten its payload, or give it fewer parents"
        raise too_large("job", size, _MAX_JOB_BYTES, remedy)


def _id_of(field: str, parent: object) -> str:
    job_id = parent.id if isinstance(parent, Handle) else parent
    if isinstance(job_id, str | UUID) and _ID.fullmatch(text := str(job_id)):
        return text
    shown = repr(job_id[:60]) if isinstance(job_id, str) else f"a {type(job_id).__name__}"
    raise Refused(f"{field} holds {shown}; give jobs' handles or ids", field=field)
