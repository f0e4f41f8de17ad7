"""What a handler is told when a recorded function or a signal has a type that cannot be used."""

from datetime import timedelta

import pytest

from wakeline import JobFailed, Retry, current_job


class Card: ...


class Cash: ...


def pay() -> Card | Cash:
    raise AssertionError("it ran, though its result could not be recorded")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda job: job.record("a", pay), r"cannot use the return annotation of pay\(\): Type"),
        (lambda job: job.receive("a", [str]), "cannot use the signal's type: Type"),
        (lambda job: job.receive("a", "Verdict"), "signal's type: name 'Verdict' is not defined"),
        (lambda job: job.receive("a", 60), "expected the signal's type, got 60; write timeout="),
        (lambda job: job.receive("a", timedelta(3)), "write timeout="),
    ],
)
def test_an_unusable_type_is_reported_in_the_handlers_own_terms(app, wakeline, call, message):
    wakeline(app)

    @app.job("typed", retry=Retry(attempts=1))
    def typed() -> None:
        call(current_job())

    with pytest.raises(JobFailed, match=message):
        typed.enqueue().result()
