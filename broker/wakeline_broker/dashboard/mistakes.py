"""A search that cannot be read is drawn with its form, so that the operator can mend it."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakeline_broker.core.refusal import Cause, Refusal
from wakeline_broker.dashboard.extension_api import Values


class Mistake(Refusal):
    def __init__(self, refusal: Refusal, values: Values) -> None:
        super().__init__(refusal.cause, str(refusal), field=refusal.field)
        self.values = values


@contextmanager
def beside_form(values: Values) -> Iterator[None]:
    """`values` are those that the page's template needs when `frame.mistake` is set."""
    try:
        yield
    except Refusal as refusal:
        if refusal.cause in (Cause.INVALID_VALUE, Cause.TOO_LARGE):
            raise Mistake(refusal, values) from None
        raise
