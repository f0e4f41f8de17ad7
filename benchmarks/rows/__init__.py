"""The table's rows and their targets, by the names that select them."""

from collections.abc import Sequence

from benchmarks.flow import rows as flow
from benchmarks.rows import idleness, scale, speed
from benchmarks.sizes import Sizes
from benchmarks.trial import Row

QUICK = ("drain", "defaults", "def", "sqlite", "bulk", "concurrent", "blocking", "pickup")
ON_REQUEST = ("finished", "pages", "sustained", "fairness", "fan-in", "requeue", "beside")


def select(names: Sequence[str], sizes: Sizes, flow_on_sqlite: bool) -> dict[str, list[Row]]:
    """Without names, every row but those on request. Raises LookupError for an unknown name.

    The part of a name before its dot selects all that share it.
    """
    rows = (
        speed.against_peers(sizes)
        | speed.with_features(sizes)
        | scale.with_a_backlog(sizes, finish=bool({"finished", "pages", "all"} & {*names}))
        | scale.behind_obstacles(sizes)
        | idleness.rows(sizes)
        | scale.footprints(sizes)
        | speed.at_a_distance(sizes)
        | scale.overloaded(sizes)
        | scale.over_time(sizes)
        | flow.rows(sizes.jobs, flow_on_sqlite)
    )
    if not names:
        return {
            name: group for name, group in rows.items() if name.partition(".")[0] not in ON_REQUEST
        }
    chosen: dict[str, list[Row]] = {}
    for wanted in names:
        matches = [name for name in rows if wanted in ("all", name, name.partition(".")[0])]
        if not matches:
            raise LookupError(f"there is no row {wanted!r}; use all, {', '.join(rows)}")
        chosen |= {name: rows[name] for name in matches}
    return chosen
