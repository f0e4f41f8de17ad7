import pytest
from msgspec.structs import replace

from wakeline_broker.contract import Change, Job, Reason, Retry, State
from wakeline_broker.core import limits, machine
from wakeline_broker.core.machine import Outcome
from wakeline_broker.core.queue_picker import deal
from wakeline_broker.core.retry import JOB_RETRY, backoff

LEASED = Job(
    seq=1,
    id="id",
    name="work",
    queue="default",
    enqueued_at=10,
    state=State.LEASED,
    attempt=3,
    due_at=10,
    worker_id="w",
    started_at=100,
    expires_at=130,
    retry=Retry(2, 8, 3600),
)


def expire(job, chance=0.5):
    return machine.expire(job, lease_seconds=30, now=200, chance=chance)


def test_backoff_doubles_to_its_cap_and_jitter_only_shortens_it():
    assert [backoff(JOB_RETRY, n, 0) for n in (1, 2, 3, 12, 10**6)] == [2, 4, 8, 3600, 3600]
    assert backoff(JOB_RETRY, 3, 1) == 6


def test_a_first_expiry_keeps_the_jobs_place_and_its_retry_budget():
    change = expire(LEASED)

    assert (change.after.state, change.after.due_at) == (State.SCHEDULED, 10)
    assert (change.after.failures, change.after.expiries) == (0, 1)


def test_without_isolation_later_expiries_are_spread_out_until_the_fifth():
    waits = [expire(replace(LEASED, expiries=n)).after.due_at - 200 for n in (1, 2, 3)]

    assert waits == [30, 60, 120]
    assert expire(replace(LEASED, expiries=4)).after.state is State.DEAD_LETTERED


def test_a_reported_failure_breaks_a_run_of_expiries():
    change = machine.report(replace(LEASED, expiries=4), Outcome(1, 3, "w", Reason.FAILED), 200, 0)

    assert (change.after.expiries, change.after.failures, change.after.due_at) == (0, 1, 208)


def test_a_late_heartbeat_beats_an_expiry_but_not_a_report():
    renewed = replace(LEASED, expires_at=230)

    assert not expire(LEASED).holds_for(renewed)
    assert machine.report(LEASED, Outcome(1, 3, "w", Reason.FAILED), 200, 0).holds_for(renewed)


def test_a_worker_that_died_before_the_timeout_is_not_charged_for_it():
    assert expire(replace(LEASED, timeout_at=110)).reason is Reason.EXPIRED
    assert expire(replace(LEASED, timeout_at=110, expires_at=140)).reason is Reason.TIMED_OUT


@pytest.mark.parametrize("reason", [Reason.FAILED, Reason.SNOOZED, Reason.HANDED_BACK, None])
def test_a_cancelled_job_never_waits_again(reason):
    job = machine.cancel(LEASED, 150).after
    change = machine.report(job, Outcome(1, 3, "w", reason), 200, 0) if reason else expire(job)

    assert isinstance(change, Change)
    assert change.after.state is State.CANCELLED


def test_failure_detail_is_cut_in_the_middle_to_its_limit():
    failure = limits.failure("E" * 999, "start" + "é" * 99_999 + "end", "top" + "\0" * 99_999 + "!")

    size = len((failure.type + failure.message + failure.traceback).encode())
    assert limits.FAILURE_BYTES - 64 < size <= limits.FAILURE_BYTES
    assert (failure.message[:5], failure.message[-3:]) == ("start", "end")
    assert (failure.traceback[:7], failure.traceback[-1]) == ("top\\x00", "!")


def test_slots_are_dealt_in_turn_up_to_each_workers_grant():
    assert deal({"a": 1, "b": 3, "c": 2}, 100) == list("abcbcb")
    assert deal({"a": 9999, "b": 9999}, 3) == list("aba")


def test_jobs_whose_leases_expire_together_again_come_back_apart():
    again = replace(LEASED, expiries=1)

    assert [expire(again, chance).after.due_at for chance in (0, 0.25, 1)] == [200, 215, 260]
