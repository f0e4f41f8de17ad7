"""How long to wait before trying again. `chance` is a random number from 0 to 1.

Whether a job is tried again is decided by `_retry_or_dead_letter` in `machine.py`.
"""

from wakeline_broker.contract import Retry

JOB_RETRY = Retry(attempts=20, backoff=2.0, max_backoff=3600.0)
DELIVERY_RETRY = Retry(attempts=10, backoff=1.0, max_backoff=60.0)
EXPIRIES = 5
"""In a row, before a job is dead-lettered by a store that cannot isolate it."""


def backoff(retry: Retry, failures: int, chance: float) -> float:
    """The wait after the nth failure: doubling up to the cap, less up to a quarter."""
    doubled = retry.backoff * 2.0 ** min(failures - 1, 64)
    return min(doubled, retry.max_backoff) * (1 - chance / 4)


def spread(expiries: int, lease_seconds: float, chance: float) -> float:
    """The wait after a repeated expiry, on a store that cannot isolate suspects.

    A job that kills its worker takes its neighbours' leases with it. Scattering their re-runs over
    a window that doubles lets the neighbours finish without it.
    """
    return chance * lease_seconds * 2.0 ** (expiries - 1)
