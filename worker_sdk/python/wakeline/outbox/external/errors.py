"""A destination's faults, worded without its secrets."""

from wakeline.errors import WakelineError


class DestinationUnavailable(WakelineError):
    """A destination did not confirm. Some of the envelopes may have arrived."""


def unavailable(endpoint: str, error: Exception) -> DestinationUnavailable:
    cause = " ".join(str(error).split())[:300] or type(error).__name__
    return DestinationUnavailable(f"{endpoint} is unavailable: {cause}")


def missing_extra(extra: str) -> WakelineError:
    return WakelineError(f"{extra} needs a library: pip install 'wakeline[{extra}]'")
