from msgspec.structs import replace

from wakeline_broker.contract import Job, Reason, Retry, State, Suspects, Suspicion, WorkerLeases
from wakeline_broker.core import isolation, machine
from wakeline_broker.core.isolation import ALONE
from wakeline_broker.core.worker_turns import Turn

JOB = Job(seq=1, id="id", name="job", queue="q", enqueued_at=0, state=State.SCHEDULED, due_at=10)


def leased(job, lasted=30):
    lease = {"started_at": 100, "expires_at": 100 + lasted, "retry": Retry(3, 1, 1)}
    return replace(job, state=State.LEASED, attempt=job.attempt + 1, worker_id="w", **lease)


def expired(job, leases=1, suspects=0, lasted=30):
    return machine.expire(
        leased(job, lasted), 30, 500, 0.5, WorkerLeases(leases, 100, suspects)
    ).after


def test_groups_halve_until_a_suspect_runs_alone_and_two_strikes_dead_letter_it():
    job = expired(JOB, leases=32)
    assert (job.suspicion, job.due_at) == (None, 10)
    job, groups = expired(job, leases=32), []
    while job.state is State.SCHEDULED:
        assert (job.due_at, job.failures) == (10, 0)
        groups.append(group := job.suspicion.group)
        job = expired(job, leases=32 if group else 1, suspects=max(group, 1))

    assert groups == [16, 8, 4, 2, 1, ALONE, ALONE]
    assert (job.state, job.suspicion) == (State.DEAD_LETTERED, None)
    assert job.failure.message.endswith("(9 in a row), 2 of them while it ran no other job")


def test_no_number_of_expiries_in_company_dead_letters_a_job():
    job = JOB
    for _ in range(100):
        job = expired(job, leases=2, suspects=1)
    assert (job.state, job.suspicion.strikes) == (State.SCHEDULED, 0)


def test_an_expiry_after_the_window_is_no_strike_and_widens_the_window():
    job = replace(JOB, expiries=3, suspicion=Suspicion(ALONE, 0, 60))
    late = expired(job, lasted=3600)
    assert (late.suspicion.strikes, late.suspicion.window) == (0, 7200)
    assert expired(late, lasted=3700).suspicion.strikes == 1


def test_a_worker_that_lives_to_report_a_failure_or_a_snooze_clears_the_suspect():
    job = leased(replace(JOB, expiries=3, suspicion=Suspicion(ALONE, 0, 60, 1)))

    def after(reason):
        return machine.report(job, machine.Outcome(1, 1, "w", reason), 200, 0).after.suspicion

    assert (after(Reason.FAILED), after(Reason.SNOOZED)) == (None, None)
    assert after(Reason.HANDED_BACK) == job.suspicion


def test_a_worker_takes_no_more_suspects_than_the_smallest_group_allows():
    assert [isolation.room(None, group) for group in (8, ALONE)] == [8, 1]
    assert [isolation.room(WorkerLeases(5, 0), group) for group in (8, ALONE)] == [8, 0]
    assert [isolation.room(WorkerLeases(5, 0, 3, 4), group) for group in (8, 2)] == [1, 0]


def test_a_worker_with_a_long_job_is_emptied_only_after_a_longer_wait():
    def worth_it(running_for, waited):
        waiting = [Suspects(-waited, "q", "job", ALONE)]
        return isolation.worth_emptying(WorkerLeases(1, -running_for), waiting, 30, 0)

    assert [worth_it(20, 0), worth_it(3600, 3600), worth_it(3600, 8000)] == [True, False, True]


def test_a_worker_rests_for_as_long_as_it_was_withheld():
    turn = Turn(rested_at=0)
    for withheld, now in ((True, 10), (True, 15), (False, 40), (False, 50)):
        turn.withhold(withheld, now)
    assert turn.rested_at == 70
