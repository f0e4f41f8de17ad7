"""Numbers from queries and forms, and the paging that depends on them."""

from collections.abc import Mapping, Sequence

from wakeline_broker.core import limits
from wakeline_broker.core.refusal import invalid
from wakeline_broker.dashboard.extension_api import Values, Visit
from wakeline_broker.dashboard.rendering import link

PAGE = 50


def whole(fields: Mapping[str, str], name: str) -> int | None:
    if not (text := fields.get(name, "").strip()):
        return None
    try:
        return limits.integer(name, int(text), 0, limits.INT63)
    except ValueError:
        raise invalid(name, text, "a whole number") from None


def seconds(fields: Mapping[str, str], name: str) -> float:
    try:
        return limits.duration(name, float(fields.get(name) or 0))
    except ValueError:
        raise invalid(name, fields[name], "a number of seconds") from None


def paged(visit: Visit, path: str, name: str, rows: Sequence[object], **query: str) -> Values:
    """One page of the rows, under `name`, and as `later` the path of the next."""
    start = whole(visit.query, "start") or 0
    later = link(path, **query, start=start + PAGE) if len(rows) > start + PAGE else ""
    return {name: rows[start : start + PAGE], "later": later}
