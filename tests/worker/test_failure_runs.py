"""When a failure is reported at once, and when it waits for those that follow."""

import pytest

from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.types_pb2 import Failure
from wakeline.worker.session.reports import Reports
from wakeline.worker.session.shared_ledger import SharedLedger


class Run:
    """A worker's ledger and Report stream, with 100 leases whose first has just failed."""

    def __init__(self):
        self.shared = SharedLedger("w", 100)
        self.reports = Reports(None, self.shared, None, None)
        self.attempts = self.shared.attempts_for([pb.Lease(token=f"{n}") for n in range(100)], {})
        self.shared.ledger.accept(self.attempts)
        self.first = self.end(0)

    def end(self, number, kind=pb.OUTCOME_KIND_FAILED):
        """The sizes of the reports that this sets off."""
        self.attempts[f"{number}"].called = True
        failure = Failure(type="E") if kind == pb.OUTCOME_KIND_FAILED else None
        self.shared.finish(pb.Outcome(token=f"{number}", kind=kind, failure=failure))
        return self.wake() if self.shared.outcomes_due.is_set() else []

    def wake(self):
        self.shared.outcomes_due.clear()
        return [len(request.outcomes) for request in self.reports._take_requests()]


def test_a_lone_failure_goes_at_once_and_those_behind_it_go_together():
    run = Run()
    assert run.first == [1]
    assert [size for number in range(1, 100) for size in run.end(number)] == [99]


@pytest.mark.parametrize("kind", [pb.OUTCOME_KIND_SUCCEEDED, pb.OUTCOME_KIND_SNOOZED])
def test_no_other_outcome_waits(kind):
    run = Run()
    assert (run.end(1), run.end(2, kind)) == ([], [2])


def test_a_failure_does_not_wait_for_handlers_that_have_started():
    run = Run()
    run.attempts["99"].called = True
    assert run.end(1) == [1]


def test_a_handler_that_blocks_the_loop_holds_a_failure_back_only_for_the_pause():
    run = Run()
    assert run.end(1) == []
    assert run.reports._pause() is not None
    assert (run.wake(), run.wake(), run.reports._pause()) == ([1], [], None)
