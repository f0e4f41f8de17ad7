"""Finds a time zone by its IANA name, in any case."""

import contextlib
import difflib
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones


def zone_named(name: str) -> ZoneInfo:
    """The empty name is UTC. Raises ValueError for an unknown one."""
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name or "UTC")
    typed, names = name[:100].strip().lower().replace(" ", "_"), _names_by_lower_case()
    if typed in names:
        return ZoneInfo(names[typed])
    # Etc/GMT+2 is two hours behind UTC, so it is no answer to someone who wrote GMT+2.
    # Nor is an abbreviation, such as EST for CEST.
    places = [each for each in names if "/" in each and not each.startswith("etc/")]
    near = [each for each in places if each.endswith(f"/{typed}")]
    near = near or difflib.get_close_matches(typed, places, 1, 0.85)
    example = names[min(near)] if near else "Europe/Berlin"
    raise ValueError(f"timezone {name[:100]!r} is not known; use an IANA name, such as {example!r}")


@cache
def _names_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
