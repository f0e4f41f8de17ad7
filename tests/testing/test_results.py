"""`results` drives the harness, as `result()` does."""

import sqlite3
from contextlib import closing

import pytest

from wakeline import Abort, JobFailed, ResultTimeout


@pytest.fixture
def half(app):
    @app.job("half")
    def half(number: int) -> int:
        if number % 2:
            raise Abort("it is odd")
        return number // 2

    return half


async def test_results_run_their_jobs_in_a_test_and_in_a_handler(wakeline, app, half):
    @app.job("total")
    async def total() -> int:
        return sum(await app.aresults(await app.aenqueue_many(map(half.call, (2, 4, 6)))))

    wakeline(app)
    assert await app.aresults([await total.aenqueue(), await half.aenqueue(8)]) == [6, 4]


def test_a_failure_has_its_cause_and_the_timeout_is_for_all_together(wakeline, app, half):
    wakeline(app)
    with pytest.raises(JobFailed) as caught:
        app.results([half.enqueue(2), half.enqueue(3)])
    assert isinstance(caught.value.__cause__, Abort)

    handles = [half.using(delay=delay).enqueue(2) for delay in (40, 80, 120, 0)]
    results = app.results(handles, timeout=60, return_exceptions=True)
    assert list(map(type, results)) == [int, ResultTimeout, ResultTimeout, int]


def test_transactional_handles_give_what_was_committed(wakeline, app, half):
    wakeline(app)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("BEGIN")
        undone = half.using(transaction=connection).enqueue(2)
        connection.rollback()
        connection.execute("BEGIN")
        kept = app.enqueue_many(map(half.call, (4, 6)), transaction=connection)
        connection.commit()
        lost, *outputs = app.results([undone, *kept], return_exceptions=True)
    assert (type(lost), outputs) == (ResultTimeout, [2, 3])
