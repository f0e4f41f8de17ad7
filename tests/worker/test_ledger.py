from concurrent.futures import Future

import pytest

from wakeline import StopReason, WakelineError
from wakeline.v1 import worker_pb2 as pb
from wakeline.v1.types_pb2 import Progress, Refusal
from wakeline.worker.session.ledger import Ledger

RENEWED, LOST = pb.LEASE_STATUS_RENEWED, pb.LEASE_STATUS_LOST


def holding(tokens):
    ledger = Ledger(len(tokens))
    assert ledger.grant() == len(tokens)
    ledger.accept({token: token.upper() for token in tokens})
    return ledger


def outcome(token, kind=pb.OUTCOME_KIND_SUCCEEDED, **fields):
    return pb.Outcome(token=token, kind=kind, **fields)


def tokens(batches):
    """Of batches of beats, or of reports."""
    return ["".join(item.token for item in getattr(each, "outcomes", each)) for each in batches]


def reported(ledger, tokens):
    for token in tokens:
        ledger.finish(outcome(token))
    [report] = ledger.take_outcomes()
    return report


def test_a_grant_is_made_once_and_again_on_a_new_stream():
    ledger = Ledger(3)
    assert (ledger.grant(), ledger.grant()) == (3, 0)
    ledger.accept({"a": "A"})
    ledger.void_grant()
    assert ledger.grant() == 2


def test_a_finished_lease_keeps_its_slot_and_its_heartbeat_until_the_verdict():
    ledger = holding("a")
    ledger.finish(outcome("a"))
    assert tokens(ledger.take_outcomes()) == ["a"]
    assert ledger.grant() == 0
    assert tokens(ledger.take_beats(everything=True)) == ["a"]
    ledger.settle()
    assert ledger.grant() == 1
    assert ledger.take_beats(everything=True) == []


def test_only_outcomes_without_a_verdict_are_sent_again():
    ledger = holding("abc")
    for token in "ab":
        ledger.finish(outcome(token))
        ledger.take_outcomes()
    ledger.finish(outcome("c"))
    ledger.settle()
    ledger.void_reports()
    assert tokens(ledger.take_outcomes()) == ["bc"]


def test_large_outputs_travel_in_separate_messages():
    ledger = holding("ab")
    for token in "ab":
        ledger.finish(outcome(token, output=bytes(2 << 20)))
    assert tokens(ledger.take_outcomes()) == ["a", "b"]


@pytest.mark.parametrize("verdict_first", [True, False])
def test_an_abandoned_slot_needs_both_the_verdict_and_the_handlers_return(verdict_first):
    ledger = holding("a")
    ledger.abandon("a", outcome("a", pb.OUTCOME_KIND_TIMED_OUT))
    ledger.take_outcomes()
    steps = [ledger.settle, lambda: ledger.finish(outcome("a"))]
    grants = []
    for step in steps if verdict_first else reversed(steps):
        step()
        assert ledger.take_outcomes() == []
        grants.append(ledger.grant())
    assert grants == [0, 1]


def test_a_handler_that_has_just_returned_is_not_abandoned():
    ledger = holding("a")
    ledger.finish(outcome("a"))
    ledger.abandon("a", outcome("a", pb.OUTCOME_KIND_TIMED_OUT))
    assert [report.outcomes for report in ledger.take_outcomes()] == [[outcome("a")]]


def test_each_status_stops_its_handler_and_only_a_lost_lease_is_dropped():
    ledger = holding("abcd")
    ledger.take_beats(everything=True)
    stops = ledger.renew([RENEWED, LOST, pb.LEASE_STATUS_CANCEL, pb.LEASE_STATUS_TIMEOUT], {})
    assert stops == [
        ("B", StopReason.LOST_LEASE),
        ("C", StopReason.CANCEL),
        ("D", StopReason.TIMEOUT),
    ]
    assert tokens(ledger.take_beats(everything=True)) == ["acd"]
    assert ledger.grant() == 0
    ledger.finish(outcome("b"))
    assert ledger.take_outcomes() == []
    assert ledger.grant() == 1


def test_a_heartbeat_that_crosses_a_report_does_not_lose_the_outcome():
    ledger = holding("a")
    ledger.take_beats(everything=True)
    ledger.finish(outcome("a"))
    assert ledger.renew([LOST], {}) == []
    assert tokens(ledger.take_outcomes()) == ["a"]


def test_a_checkpoint_is_committed_only_by_a_beat_that_carried_it():
    ledger = holding("ab")
    first, second = Future(), Future()
    ledger.updates.set_checkpoint("a", b"1", first)
    assert ledger.take_beats(everything=False) == [[pb.Beat(token="a", checkpoint=b"1")]]
    ledger.updates.set_checkpoint("a", b"2", second)
    ledger.renew([RENEWED], {})
    assert (first.done(), second.done()) == (True, False)
    assert ledger.take_beats(everything=False) == [[pb.Beat(token="a", checkpoint=b"2")]]


def test_notes_are_sent_again_until_they_are_answered():
    ledger = holding("a")
    ledger.updates.set_checkpoint("a", b"1", Future())
    ledger.updates.set_progress("a", Progress(fraction=0.5))
    sent = ledger.take_beats(everything=True)
    ledger.void_beats()
    assert ledger.take_beats(everything=True) == sent
    ledger.renew([RENEWED], {})
    assert ledger.take_beats(everything=True) == [[pb.Beat(token="a")]]


@pytest.mark.parametrize(
    ("status", "refusals", "message"),
    [(LOST, {}, "no longer holds"), (RENEWED, {0: Refusal(message="too big")}, "too big")],
)
def test_a_checkpoint_that_was_not_saved_fails_its_caller(status, refusals, message):
    ledger = holding("a")
    ledger.updates.set_checkpoint("a", b"1", committed := Future())
    ledger.take_beats(everything=False)
    ledger.renew([status], refusals)
    with pytest.raises(WakelineError, match=message):
        committed.result(0)
    assert not ledger.updates


def test_a_lost_leases_slot_shows_as_free_whichever_stream_notices_the_return():
    ledger = holding("a")
    ledger.take_beats(everything=True)
    ledger.renew([LOST], {})
    ledger.finish(outcome("a"))
    ledger.take_beats(everything=True)
    assert ledger.free == 1


@pytest.mark.parametrize("overtaken", [False, True])
def test_slots_that_the_broker_granted_again_are_not_granted_twice(overtaken):
    ledger = holding("abc")
    assert reported(ledger, "ab").slots == 2
    if overtaken:
        ledger.accept({"d": "D"})
        assert ledger.grant() == 0

    ledger.settle(regranted=True)

    assert ledger.grant() == 0
    ledger.void_grant()
    assert ledger.grant() == (1 if overtaken else 2)


def test_a_regrant_to_a_claim_stream_that_has_ended_frees_its_slots():
    ledger = holding("ab")
    reported(ledger, "ab")
    ledger.void_grant()
    ledger.settle(regranted=True)

    assert ledger.grant() == 2


def test_a_lost_verdict_leaves_the_grant_in_doubt_unless_its_stream_has_ended():
    ledger = holding("a")
    reported(ledger, "a")
    assert ledger.void_reports()

    ledger.take_outcomes()
    ledger.void_grant()
    assert not ledger.void_reports()


def test_no_slot_is_regranted_for_a_running_thread_or_while_verdicts_lag():
    ledger = holding("a")
    ledger.abandon("a", outcome("a", pb.OUTCOME_KIND_TIMED_OUT))
    assert [report.slots for report in ledger.take_outcomes()] == [0]

    ledger = holding("a")
    reported(ledger, "a")
    ledger.accept({"b": "B"})
    assert reported(ledger, "b").slots == 0


def test_large_checkpoints_take_turns_so_that_one_heartbeat_names_every_lease():
    ledger, carried = holding("abc"), []
    for token in "abc":
        ledger.updates.set_checkpoint(token, bytes(2_000_000), Future())
    for _ in range(4):
        [beats] = ledger.take_beats(everything=True)
        carried += [beat.token for beat in beats if beat.checkpoint]
        ledger.renew([RENEWED] * 3, {})
        ledger.updates.set_checkpoint(carried[-1], bytes(2_000_000), Future())
    assert carried == [*"abca"]


@pytest.mark.parametrize(("slots", "parts"), [(32, [32]), (1000, [334, 334, 332])])
def test_only_many_slots_are_reported_in_parts(slots, parts):
    ledger, tokens = Ledger(slots), [str(number) for number in range(slots)]
    ledger.grant()
    ledger.accept(dict.fromkeys(tokens))
    for token in tokens:
        ledger.finish(pb.Outcome(token=token))

    assert [report.slots for report in ledger.take_outcomes()] == parts
