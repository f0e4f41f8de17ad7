"""The names of the locks that a transaction can take, all at once, before it locks any row."""

from collections.abc import Iterable

AGENDA = frozenset({"agenda"})
"""Lets one review at a time change `totals` and `agenda`. Its holder takes no other lock."""


def queues(names: Iterable[str]) -> set[str]:
    """Keep out claims and changes. Only the holder touches a queue's waiting rows and lanes."""
    return {f"queue {name}" for name in names}


def orders(queue_names: Iterable[str]) -> set[str]:
    """Make jobs with keys commit in the order of their places."""
    return {f"order {name}" for name in queue_names}


def uniques(job_names: Iterable[str]) -> set[str]:
    return {f"unique {name}" for name in job_names}
