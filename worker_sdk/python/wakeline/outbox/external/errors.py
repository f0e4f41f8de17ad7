"""A destination's faults, worded without its secrets."""

import ssl
from collections.abc import Collection, Mapping

from wakeline.errors import WakelineError

# OpenSSL's reasons that a restart or an overload of the server does not give.
_TLS_MISTAKES = ("CERTIFICATE", "UNKNOWN_CA", "VERSION", "HANDSHAKE_FAILURE", "RECORD_LAYER")
# One mistaken header must not stop delivery for days.
LONGEST_PAUSE = 3_600


class DestinationUnavailable(WakelineError):
    """A destination did not confirm everything. The rest may have arrived, and is sent again.

    `confirmed` has the ids that it did confirm, and `refused` those that it refused for good, with
    the reasons. No confirmed envelope may follow an unsettled one of the same topic and key.
    `retry_after` is how many seconds the destination asked to be left alone, up to an hour.
    """

    _raised_by: object = None
    """The `publish` method whose progress this is, where that is known."""

    def __init__(
        self,
        *args: object,
        confirmed: Collection[str] = (),
        refused: Mapping[str, str] | None = None,
        retry_after: float = 0,
    ) -> None:
        super().__init__(*args)
        self.confirmed = confirmed
        self.refused = refused or {}
        self.retry_after = min(retry_after, LONGEST_PAUSE)


class WrongDestination(DestinationUnavailable):
    """Someone must mend a setting, such as a password, a certificate or a permission.

    It ends a relay or a forwarder that is starting, for at most a minute. Later it is waited out.
    """


class Misconfigured(Exception):
    """Marks a client library's error as one that makes a WrongDestination."""


def unavailable(endpoint: str, error: Exception) -> DestinationUnavailable:
    cause = " ".join(str(error).split())[:300] or type(error).__name__
    if _is_mistake(error):
        return WrongDestination(f"{endpoint} cannot be used as it is set up: {cause}")
    wait = error.retry_after if isinstance(error, DestinationUnavailable) else 0
    return DestinationUnavailable(f"{endpoint} is unavailable: {cause}", retry_after=wait)


def _is_mistake(error: BaseException) -> bool:
    if isinstance(error, ssl.SSLError):
        return any(word in str(getattr(error, "reason", "")) for word in _TLS_MISTAKES)
    if isinstance(error, Misconfigured | FileNotFoundError | IsADirectoryError):
        return True
    return error.__cause__ is not None and _is_mistake(error.__cause__)


def missing_extra(extra: str) -> WakelineError:
    return WakelineError(f"{extra} needs a library: pip install 'wakeline[{extra}]'")
