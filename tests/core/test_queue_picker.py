import random
from collections import Counter

import pytest

from wakeline_broker.core.queue_picker import QueuePicker


def weighted(seed=0):
    return QueuePicker(("heavy", "light"), (3, 1), random.Random(seed).random)


def serve(picker, rounds, slots=1, busy=("heavy", "light")):
    served = Counter()
    for _ in range(rounds):
        picker.update(dict.fromkeys(busy, 0.0))
        queue, share = picker.take(slots, 1.0)
        picker.tried(queue, share)
        served[queue] += share
    return served


def heavy_share(served):
    return served["heavy"] / served.total()


@pytest.mark.parametrize("slots", [1, 2, 32])
def test_busy_queues_are_served_by_their_weights(slots):
    assert heavy_share(serve(weighted(), 400, slots)) == pytest.approx(0.75, abs=0.01)


def test_even_first_claims_follow_the_weights():
    served = sum((serve(weighted(seed), 1) for seed in range(2000)), Counter())
    assert heavy_share(served) == pytest.approx(0.75, abs=0.03)


def test_the_only_busy_queue_gets_every_slot():
    assert serve(weighted(), 1, 32, busy=["light"]) == {"light": 32}


def test_an_idle_queue_saves_up_no_credit():
    picker = weighted()
    serve(picker, 1000, busy=["heavy"])
    assert heavy_share(serve(picker, 40)) == pytest.approx(0.75, abs=0.05)


def test_without_weights_the_first_busy_queue_gets_everything():
    picker = QueuePicker(("heavy", "light"), (), random.random)
    assert serve(picker, 10) == {"heavy": 10}


def test_queues_that_are_not_due_are_not_looked_at():
    comparisons = []

    class Time(float):
        def __le__(self, other):
            comparisons.append(other)
            return float(self) <= other

    picker = QueuePicker((), (), random.random)
    picker.update({str(n): Time(100 + n) for n in range(1000)})

    assert serve(picker, 10, busy=["main"]) == {"main": 10}
    assert (picker.take(1, 1.0), picker.next_due()) == (None, 100)
    assert 0 < len(comparisons) < 100


def test_a_queue_keeps_its_earliest_time_however_often_it_is_replaced():
    picker = QueuePicker((), (), random.random)
    picker.add("other", 500.0)
    for due_at in [*range(1000, 1, -1), 700]:
        picker.add("main", due_at)

    assert [picker.take(1, now) for now in (1, 2, 499, 500, 2000)] == [
        *(None, ("main", 1)),
        *(None, ("other", 1), None),
    ]
