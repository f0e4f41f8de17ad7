"""What a journal call raises."""

from wakeline.errors import WakelineError
from wakeline.escaping import escape_controls
from wakeline.records.jobs import Failure


class RecordFailed(WakelineError):
    """A recorded function raised Abort, or failed in the job's last attempt.

    Every replay raises it again. Catch it to undo earlier work, or the job is dead-lettered.
    """

    def __init__(self, name: str, failure: Failure) -> None:
        super().__init__(name, failure)
        self.name = name
        self.failure = failure

    def __str__(self) -> str:
        return escape_controls(f"the recorded call {self.name!r} failed: {self.failure}")


class SignalTimeout(WakelineError, TimeoutError):
    """No signal came in time. Every replay raises it again. Uncaught, it dead-letters the job."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"no signal {self.name!r} came before the timeout"


class Suspended(BaseException):
    """Unwinds a handler whose job gives up its slot to wait. It is no failure.

    It passes through `except Exception`, and the job suspends even if it is swallowed.
    """


class AttemptEnded(BaseException):
    """Unwinds a handler whose attempt has failed or been stopped. Swallowing it changes nothing."""


class JournalMismatch(WakelineError):
    """What the job recorded does not fit the code that now runs it. The journal is unchanged."""
